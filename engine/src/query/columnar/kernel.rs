//! The inner loops. The compiler vectorizes each once per instruction set, and the best version
//! for the processor is chosen at run time.

/// The number of days that one pass reads together: the inputs of the adder tree.
pub const GROUP_LEN: usize = 8;
pub type ColumnGroup<'a> = [&'a [u8]; GROUP_LEN];

macro_rules! kernels {
    ($($kernel:item)*) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512vl+avx512vpopcntdq+popcnt",
            "x86_64+avx2+popcnt",
        ))]
        $kernel
    )*};
}

kernels! {
    /// Adds the users of every column in `days` to `users`.
    pub fn union_assign(users: &mut [u8], days: &ColumnGroup) {
        let [a, b, c, d, e, f, g, h] = truncate_columns(days, users.len());
        for i in 0..users.len() {
            users[i] |= a[i] | b[i] | c[i] | d[i] | e[i] | f[i] | g[i] | h[i];
        }
    }

    /// Applies `operation` to each byte of `users` and `other`, up to the shorter length.
    pub fn combine(users: &mut [u8], other: &[u8], operation: impl Fn(u8, u8) -> u8) {
        for (users, &other) in users.iter_mut().zip(other) {
            *users = operation(*users, other);
        }
    }

    pub fn store_union(output: &mut [u8], a: &[u8], b: &[u8]) {
        for (output, (a, b)) in output.iter_mut().zip(a.iter().zip(b)) {
            *output = a | b;
        }
    }

    pub fn has_any(users: &[u8]) -> bool {
        users.chunks(512).any(|chunk| chunk.iter().fold(0, |any, byte| any | byte) != 0)
    }

    pub fn count_intersection(a: &[u8], b: &[u8]) -> u64 {
        let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
        pairs.map(|(&a, &b)| u64::from((u64::from_ne_bytes(a) & u64::from_ne_bytes(b)).count_ones()))
            .sum()
    }

    pub fn count_union(a: &[u8], b: &[u8]) -> u64 {
        let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
        pairs.map(|(&a, &b)| u64::from((u64::from_ne_bytes(a) | u64::from_ne_bytes(b)).count_ones()))
            .sum()
    }

    /// Adds each user's `days` to the three low bits of their count, and the overflow to `carry`.
    pub fn add_days(
        ones: &mut [u8],
        twos: &mut [u8],
        fours: &mut [u8],
        carry: &mut [u8],
        days: &ColumnGroup,
    ) {
        let len = carry.len();
        let (ones, twos, fours) = (&mut ones[..len], &mut twos[..len], &mut fours[..len]);
        let [a, b, c, d, e, f, g, h] = truncate_columns(days, len);
        for i in 0..len {
            let days = [a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i]];
            carry[i] = add_eight(&mut ones[i], &mut twos[i], &mut fours[i], days);
        }
    }

    /// As [`add_days`], with days newest first. A user is cleared in `unbroken` at their first day
    /// that is neither signed nor excused, and their older days are not added.
    pub fn add_unbroken_days(
        ones: &mut [u8],
        twos: &mut [u8],
        fours: &mut [u8],
        carry: &mut [u8],
        unbroken: &mut [u8],
        signed: &ColumnGroup,
        excused: &ColumnGroup,
    ) {
        let len = carry.len();
        let (ones, twos, fours) = (&mut ones[..len], &mut twos[..len], &mut fours[..len]);
        let unbroken = &mut unbroken[..len];
        let (signed, excused) = (truncate_columns(signed, len), truncate_columns(excused, len));
        for i in 0..len {
            let (mut days, mut remaining) = ([0; GROUP_LEN], unbroken[i]);
            for day in 0..GROUP_LEN {
                days[day] = signed[day][i] & remaining;
                remaining = days[day] | (remaining & excused[day][i]);
            }
            unbroken[i] = remaining;
            carry[i] = add_eight(&mut ones[i], &mut twos[i], &mut fours[i], days);
        }
    }

    /// Adds `carry` to one bit plane of the counts, and replaces it with the next carry.
    pub fn propagate_carry(plane: &mut [u8], carry: &mut [u8]) {
        for (bit, carry) in plane.iter_mut().zip(carry) {
            (*bit, *carry) = (*bit ^ *carry, *bit & *carry);
        }
    }
}

pub fn count_users(users: &[u8]) -> u64 {
    count_intersection(users, users)
}

/// The offset of the first set bit at or after `start`.
pub fn find_next_user(users: &[u8], start: usize) -> Option<usize> {
    let mut mask = u64::MAX >> (start % 64);
    users.as_chunks().0.iter().enumerate().skip(start / 64).find_map(|(index, &word)| {
        let word = u64::from_be_bytes(word) & std::mem::replace(&mut mask, u64::MAX);
        (word != 0).then(|| index * 64 + word.leading_zeros() as usize)
    })
}

/// Clears the bits before `offset`.
pub fn clear_before(users: &mut [u8], offset: usize) {
    let (before, rest) = users.split_at_mut((offset / 8).min(users.len()));
    before.fill(0);
    if let Some(byte) = rest.first_mut() {
        *byte &= 0xff >> (offset % 8);
    }
}

/// Makes `column` `len` copies of `byte`, and keeps its allocation.
pub fn reset_column(column: &mut Vec<u8>, len: usize, byte: u8) {
    column.clear();
    column.resize(len, byte);
}

/// Builds a group from up to [`GROUP_LEN`] columns, with `filler` for the rest.
pub fn make_group<'a>(
    columns: impl IntoIterator<Item = &'a [u8]>,
    filler: &'a [u8],
) -> ColumnGroup<'a> {
    let mut columns = columns.into_iter();
    std::array::from_fn(|_| columns.next().unwrap_or(filler))
}

/// Slices of one known length need no bounds checks. This and `add_eight` must be inlined to be
/// compiled for each kernel's instruction set.
#[inline(always)]
fn truncate_columns<'a>(
    &[a, b, c, d, e, f, g, h]: &ColumnGroup<'a>,
    len: usize,
) -> ColumnGroup<'a> {
    [&a[..len], &b[..len], &c[..len], &d[..len], &e[..len], &f[..len], &g[..len], &h[..len]]
}

/// A Harley-Seal tree of seven full adders. Returns the carry out of `fours`.
#[inline(always)]
fn add_eight(
    ones: &mut u8,
    twos: &mut u8,
    fours: &mut u8,
    [a, b, c, d, e, f, g, h]: [u8; GROUP_LEN],
) -> u8 {
    #[inline(always)]
    fn add_bits(sum: &mut u8, a: u8, b: u8) -> u8 {
        let carry = (a & b) | (*sum & (a ^ b));
        *sum ^= a ^ b;
        carry
    }
    let first = add_bits(twos, add_bits(ones, a, b), add_bits(ones, c, d));
    let second = add_bits(twos, add_bits(ones, e, f), add_bits(ones, g, h));
    add_bits(fours, first, second)
}
