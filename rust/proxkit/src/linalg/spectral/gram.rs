//! Singular triplets from the eigenvectors of XᵀX.
//!
//! Squaring costs digits: the triplet at σ carries an error of about ε·σ₁²/σ. Where that is too
//! much, the leading triplets are kept and the rest of X is squared again without them.

use ndarray::s;

use super::{Cut, Factors, Problem, tolerance};
use crate::Result;
use crate::linalg::Real;
use crate::linalg::eigen::{Eigen, Symmetric};
use crate::linalg::product::{gram, multiply, side_by_side};
use crate::runtime::memory;

/// Within this ratio of σ₁, squaring loses no more than a full SVD does.
const HARMLESS_RATIO: f64 = 4.0;

pub(super) fn leading<T: Real>(problem: &Problem<T>) -> Result<Factors<T>> {
    memory::require_room::<T>(5.0 * (problem.x.ncols() as f64).powi(2), "the Gram matrix")?;
    level(problem, None)
}

/// `allowed` is the absolute error allowed, known once the first level has seen σ₁.
fn level<T: Real>(problem: &Problem<T>, allowed: Option<f64>) -> Result<Factors<T>> {
    let Problem { x, cut, .. } = *problem;
    let mut symmetric = Symmetric::new(gram(x).view())?;
    let count = match cut {
        Cut::Above(threshold) => symmetric.count_above(threshold * threshold).max(1),
        Cut::Leading(rank) => rank + 1,
    };
    let (values, vectors) = roots(symmetric.leading(count)?);
    let top = values.first().copied().unwrap_or(0.0);
    let allowed = allowed.unwrap_or(tolerance::<T>() * top + problem.slack);
    let noise = T::EPS * top * top;

    let (edge, error) = match cut {
        Cut::Above(threshold) => (threshold, noise / threshold),
        Cut::Leading(rank) => {
            let at = |index: usize| values.get(index).copied().unwrap_or(0.0);
            let last = at(rank - 1);
            (last, noise / (last - at(rank)))
        }
    };
    if error <= allowed || top <= HARMLESS_RATIO * edge || top <= allowed {
        return Ok(factors(problem, &values[..cut.count(&values)], &vectors));
    }

    let (values, vectors) = roots(symmetric.leading(usize::MAX)?);
    let trusted_above = (noise / allowed).max(2.0 * edge);
    let trusted = values.partition_point(|&value| value >= trusted_above).max(1);
    let head = factors(problem, &values[..trusted], &vectors);
    let cut = match cut {
        Cut::Leading(rank) if rank <= trusted => return Ok(head),
        Cut::Leading(rank) => Cut::Leading(rank - trusted),
        above => above,
    };
    let rest = vectors.slice(s![.., trusted..]);
    let remainder = multiply(x, rest);
    let tail = level(&Problem { x: remainder.view(), cut, ..*problem }, Some(allowed))?;
    Ok(Factors {
        image: side_by_side(head.image.view(), tail.image.view()),
        values: [head.values, tail.values].concat(),
        v: side_by_side(head.v.view(), multiply(rest, tail.v.view()).view()),
    })
}

fn roots<T>(eigen: Eigen<T>) -> (Vec<f64>, ndarray::Array2<T>) {
    (eigen.values.iter().map(|square| square.max(0.0).sqrt()).collect(), eigen.vectors)
}

fn factors<T: Real>(
    problem: &Problem<T>,
    values: &[f64],
    vectors: &ndarray::Array2<T>,
) -> Factors<T> {
    let v = vectors.slice(s![.., ..values.len()]).to_owned();
    Factors { image: multiply(problem.x, v.view()), values: values.to_vec(), v }
}
