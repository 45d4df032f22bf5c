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
    let mut ranks: Vec<u64> = x.iter().map(|&x| rank(of.key(x).wide())).collect();
    ranks.select_nth_unstable(k - 1);
    ranks.truncate(k);
    ranks.into_iter().map(|rank| f64::from_bits(flip(rank))).collect()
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
