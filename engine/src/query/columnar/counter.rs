//! A count for each user of a block, stored as one column for each bit of the count.

use super::kernel::{self, ColumnGroup, GROUP_LEN};

#[derive(Default)]
pub struct BitSlicedCounter {
    /// Lowest bit first. Only the first `plane_count` are in use; the rest keep their allocations.
    planes: Vec<Vec<u8>>,
    plane_count: usize,
    carry: Vec<u8>,
    /// An upper bound on every count.
    max_count: u32,
}

impl BitSlicedCounter {
    /// Zeroes the counts, for a block of `len` bytes.
    pub fn reset(&mut self, len: usize) {
        self.carry.resize(len, 0);
        (self.plane_count, self.max_count) = (0, 0);
    }

    pub fn add_days(&mut self, days: &ColumnGroup) {
        self.add_group(|[ones, twos, fours], carry| {
            kernel::add_days(ones, twos, fours, carry, days)
        });
    }

    /// See [`kernel::add_unbroken_days`].
    pub fn add_unbroken_days(
        &mut self,
        unbroken: &mut [u8],
        signed: &ColumnGroup,
        excused: &ColumnGroup,
    ) {
        self.add_group(|[ones, twos, fours], carry| {
            kernel::add_unbroken_days(ones, twos, fours, carry, unbroken, signed, excused);
        });
    }

    fn add_group(&mut self, add_to_low_planes: impl FnOnce(&mut [Vec<u8>; 3], &mut [u8])) {
        self.max_count += GROUP_LEN as u32;
        while self.max_count >> self.plane_count != 0 {
            if self.planes.len() == self.plane_count {
                self.planes.push(Vec::new());
            }
            kernel::reset_column(&mut self.planes[self.plane_count], self.carry.len(), 0);
            self.plane_count += 1;
        }
        let planes = self.planes[..self.plane_count].split_first_chunk_mut();
        let (low, high) = planes.expect("one group needs four planes");
        add_to_low_planes(low, &mut self.carry);
        for plane in high {
            kernel::propagate_carry(plane, &mut self.carry);
        }
    }

    pub fn has_nonzero_count(&self) -> bool {
        self.planes[..self.plane_count].iter().any(|plane| kernel::has_any(plane))
    }

    /// Zeroes the counts of all users but `users`.
    pub fn retain_users(&mut self, users: &[u8]) {
        for plane in &mut self.planes[..self.plane_count] {
            kernel::combine(plane, users, |bit, retained| bit & retained);
        }
    }

    /// Clears in `users` those whose count differs in `other`, which has added as many groups.
    pub fn filter_equal(&mut self, other: &Self, users: &mut [u8]) {
        for (own, others) in self.planes[..self.plane_count].iter().zip(&other.planes) {
            self.carry.clone_from(own);
            kernel::combine(&mut self.carry, others, |own, others| own ^ others);
            kernel::combine(users, &self.carry, |users, differs| users & !differs);
        }
    }

    /// Stores in `users` those whose count is at least `min_count`, which must not be 0.
    pub fn select_at_least(&self, min_count: u32, users: &mut Vec<u8>) {
        if min_count > self.max_count {
            return kernel::reset_column(users, self.carry.len(), 0);
        }
        let lowest = min_count.trailing_zeros() as usize;
        users.clone_from(&self.planes[lowest]);
        for (bit, plane) in self.planes[..self.plane_count].iter().enumerate().skip(lowest + 1) {
            match min_count >> bit & 1 {
                1 => kernel::combine(users, plane, |lower, this| lower & this),
                _ => kernel::combine(users, plane, |lower, this| lower | this),
            }
        }
    }

    /// Returns the highest count. If it is not 0, stores in `users` those who have it, and zeroes
    /// their counts.
    pub fn take_highest(&mut self, users: &mut Vec<u8>) -> u32 {
        kernel::reset_column(users, self.carry.len(), 0xff);
        let (planes, mut highest) = (&mut self.planes[..self.plane_count], 0);
        for (bit, plane) in planes.iter().enumerate().rev() {
            if kernel::count_intersection(users, plane) > 0 {
                kernel::combine(users, plane, |users, plane| users & plane);
                highest |= 1 << bit;
            }
        }
        for plane in planes {
            kernel::combine(plane, users, |plane, users| plane & !users);
        }
        highest
    }

    pub fn get_count(&self, offset: usize) -> u32 {
        let planes = self.planes[..self.plane_count].iter();
        let bits = planes.map(|plane| plane[offset / 8] >> (7 - offset % 8) & 1);
        bits.rev().fold(0, |count, bit| count << 1 | u32::from(bit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_match_adding_each_bit() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut counter, mut users) = (BitSlicedCounter::default(), Vec::new());
        for group_count in [9, 1, 0, 4] {
            let create_column = |_| std::array::from_fn(|_| random.u8(..));
            let days: Vec<[u8; 192]> = (0..group_count * GROUP_LEN).map(create_column).collect();
            counter.reset(192);
            for group in days.chunks(GROUP_LEN) {
                counter.add_days(&std::array::from_fn(|day| &group[day][..]));
            }
            let is_set = |column: &[u8], user: usize| column[user / 8] << (user % 8) >= 0x80;
            for min_count in 1..80 {
                counter.select_at_least(min_count, &mut users);
                for user in 0..192 * 8 {
                    let expected = days.iter().filter(|day| is_set(&day[..], user)).count() as u32;
                    assert_eq!(counter.get_count(user), expected);
                    assert_eq!(is_set(&users, user), expected >= min_count);
                }
            }
        }
    }
}
