//! Selection and sorting of finite entries, on integers that compare as they do.

use super::threshold::Of;
use crate::Real;
use crate::runtime::parallel;

/// What sorting costs for each entry, in floating-point operations.
const SORT_FLOPS: usize = 400;

/// An integer that falls as `value` rises, and back.
fn flip(bits: u64) -> u64 {
    if bits >> 63 == 0 { bits ^ (u64::MAX >> 1) } else { bits }
}

fn rank(value: f64) -> u64 {
    flip(value.to_bits())
}

/// The `k` largest keys in no order but for the least, which is last. Needs 1 ≤ `k` ≤ the length.
pub fn largest<T: Real>(x: &[T], of: Of, k: usize) -> Vec<f64> {
    let rank = |x: &T| rank(of.key(*x).wide());
    let mut ranks = shortlist(x, rank, k).unwrap_or_else(|| x.iter().map(rank).collect());
    ranks.select_nth_unstable(k - 1);
    ranks.truncate(k);
    ranks.into_iter().map(|rank| f64::from_bits(flip(rank))).collect()
}

/// The ranks up to one that a sample puts safely past the `k`-th; `None` if the sample misled.
fn shortlist<T>(x: &[T], rank: impl Fn(&T) -> u64, k: usize) -> Option<Vec<u64>> {
    /// A prime, so that few periodic inputs fall into step with it.
    const STRIDE: usize = 127;
    let expected = (k / STRIDE) as f64;
    let place = (expected + 4.0 * expected.sqrt() + 4.0) as usize;
    if 2 * place * STRIDE >= x.len() {
        return None;
    }
    let bound =
        *x.iter().step_by(STRIDE).map(&rank).collect::<Vec<_>>().select_nth_unstable(place).1;
    let (mut ranks, mut count) = (vec![0; 2 * place * STRIDE], 0);
    for rank in x.iter().map(rank) {
        *ranks.get_mut(count)? = rank;
        count += usize::from(rank <= bound);
    }
    ranks.truncate(count);
    (count >= k).then_some(ranks)
}

/// The positions of the entries whose magnitude exceeds `floor`, from the largest down.
///
/// A position takes the place of a magnitude's last bits, so that single words are sorted. Those
/// that tie on the other bits are put right afterwards.
pub fn by_falling_magnitude<T: Real>(x: &[T], floor: f64) -> Vec<u64> {
    let position_bits = (x.len() as u64).next_power_of_two() - 1;
    let (mut words, mut count) = (vec![0; x.len()], 0);
    for (position, x) in (0..).zip(x) {
        words[count] = (rank(x.abs().wide()) & !position_bits) | position;
        count += usize::from(x.abs().wide() > floor);
    }
    words.truncate(count);

    let mut parts = vec![&mut words[..]];
    while 2 * parts.len() <= parallel::pieces(count * SORT_FLOPS) {
        parts = parallel::map(parts, halve).into_iter().flatten().collect();
    }
    match &mut parts[..] {
        [all] => all.sort_unstable(),
        _ => drop(parallel::map(parts, <[u64]>::sort_unstable)),
    }
    for ties in words.chunk_by_mut(|a, b| a ^ b <= position_bits) {
        ties.iter_mut().for_each(|word| *word &= position_bits);
        if ties.len() > 1 {
            ties.sort_unstable_by_key(|&position| rank(x[position as usize].abs().wide()));
        }
    }
    words
}

fn halve(words: &mut [u64]) -> [&mut [u64]; 2] {
    let middle = words.len() / 2;
    words.select_nth_unstable(middle);
    words.split_at_mut(middle).into()
}
