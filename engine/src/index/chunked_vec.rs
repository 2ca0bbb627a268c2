//! A sparse array that grows one chunk at a time, so that growth never copies all of it.

const CHUNK_LEN: usize = 4096;

pub struct ChunkedVec<T> {
    chunks: Vec<Vec<T>>,
    element_count: usize,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self { chunks: Vec::new(), element_count: 0 }
    }
}

impl<T: Default> ChunkedVec<T> {
    /// `None` for an element that was never allocated.
    pub fn get(&self, index: u32) -> Option<&T> {
        self.chunks.get(index as usize / CHUNK_LEN)?.get(index as usize % CHUNK_LEN)
    }

    /// Allocates the element with its default value if necessary.
    pub fn get_mut(&mut self, index: u32) -> &mut T {
        let (chunk_index, offset) = (index as usize / CHUNK_LEN, index as usize % CHUNK_LEN);
        if self.chunks.len() <= chunk_index {
            self.chunks.resize_with(chunk_index + 1, Vec::new);
        }
        let chunk = &mut self.chunks[chunk_index];
        if chunk.len() <= offset {
            let added = (offset + 1).next_power_of_two() - chunk.len();
            chunk.reserve_exact(added);
            chunk.resize_with(chunk.len() + added, T::default);
            self.element_count += added;
        }
        &mut chunk[offset]
    }

    /// Removes the last chunk, and returns its elements with their indexes.
    pub fn pop_chunk(&mut self) -> Option<impl Iterator<Item = (u32, T)> + use<T>> {
        let chunk = self.chunks.pop()?;
        self.element_count -= chunk.len();
        Some(((self.chunks.len() * CHUNK_LEN) as u32..).zip(chunk))
    }

    pub fn count_bytes(&self) -> usize {
        self.element_count * size_of::<T>()
    }
}
