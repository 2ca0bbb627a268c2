//! The server's allocator, so that the module's memory shows in `used_memory`.

use std::alloc::{GlobalAlloc, Layout};

/// The only alignment that every server guarantees: with libc malloc, each block has an 8-byte
/// header.
const SERVER_ALIGN: usize = 8;

// The server's allocator aborts outside a server.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: AlignedAllocator<redis_module::alloc::RedisAlloc> =
    AlignedAllocator(redis_module::alloc::RedisAlloc);

/// Adds the larger alignments that hash tables and `u128` need, and that `RedisAlloc` ignores.
struct AlignedAllocator<A>(A);

/// Adds space for aligning the block. The block's address is stored just before the returned
/// pointer.
fn pad_layout(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size().checked_add(layout.align())?, SERVER_ALIGN).ok()
}

// SAFETY: a block is 8-byte aligned, so the next multiple of `align` above its start is at an
// offset of 8 to `align` bytes. The address fits before that offset, and `size` bytes after it.
unsafe impl<A: GlobalAlloc> GlobalAlloc for AlignedAllocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above; the server aborts when it cannot allocate.
        unsafe {
            if layout.align() <= SERVER_ALIGN {
                return self.0.alloc(layout);
            }
            pad_layout(layout).map_or(std::ptr::null_mut(), |padded_layout| {
                let block = self.0.alloc(padded_layout);
                let aligned = block.add(layout.align() - block.addr() % layout.align());
                aligned.cast::<*mut u8>().sub(1).write(block);
                aligned
            })
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `alloc` with this layout, and the server ignores the layout.
        unsafe {
            let is_unpadded = layout.align() <= SERVER_ALIGN;
            self.0.dealloc(
                if is_unpadded { pointer } else { pointer.cast::<*mut u8>().sub(1).read() },
                layout,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns blocks with an 8-byte header, as a server built with libc malloc does.
    struct PrefixedAllocator;

    // SAFETY: only `AlignedAllocator` calls it, and never asks for more than 8-byte alignment.
    unsafe impl GlobalAlloc for PrefixedAllocator {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the block has room for the prefix.
            unsafe { libc::malloc(layout.size() + 8).cast::<u8>().add(8) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
            // SAFETY: `pointer` is at offset 8 of a block from `malloc`.
            unsafe { libc::free(pointer.sub(8).cast()) }
        }
    }

    #[test]
    fn allocations_have_requested_alignment() {
        for align in (0..13).map(|power| 1 << power) {
            let layout = Layout::from_size_align(100, align).unwrap();
            // SAFETY: the block is written within its size, and freed once.
            unsafe {
                let block = AlignedAllocator(PrefixedAllocator).alloc(layout);
                assert_eq!(block.addr() % align, 0);
                block.write_bytes(0xff, 100);
                AlignedAllocator(PrefixedAllocator).dealloc(block, layout);
            }
        }
    }
}
