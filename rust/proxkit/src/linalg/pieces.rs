//! Loops over pieces of a job that cost nothing extra when there is one piece.

use super::{Real, vector};
use crate::runtime::parallel;

/// Runs `task` on every piece, side by side.
pub fn each<I: Send>(pieces: impl Iterator<Item = I>, task: impl Fn(I) + Sync) {
    if pieces.size_hint().1 == Some(1) {
        pieces.for_each(task);
    } else {
        parallel::map(pieces, task);
    }
}

/// Writes the sum of what `task` adds, for every piece, to zeros as many as `total`.
pub fn add_up<T: Real, I: Send>(
    total: &mut [T],
    pieces: impl Iterator<Item = I>,
    task: impl Fn(I, &mut [T]) + Sync,
) {
    total.fill(T::zero());
    if pieces.size_hint().1 == Some(1) {
        return pieces.for_each(|piece| task(piece, total));
    }
    let len = total.len();
    let mut first = Some(&mut *total);
    let partials = parallel::map(pieces.map(|piece| (piece, first.take())), |(piece, total)| {
        let mut partial = vec![T::zero(); if total.is_some() { 0 } else { len }];
        task(piece, total.unwrap_or(&mut partial));
        partial
    });
    for partial in partials.iter().skip(1) {
        vector::update(total, [partial], |sum, [partial]| sum + partial);
    }
}
