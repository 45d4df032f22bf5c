//! Singular triplets from the eigenvectors of XᵀX.
//!
//! Squaring costs digits: the triplet at σ carries an error of about ε·σ₁²/σ. Where that is too
//! much, the leading triplets are kept and the rest of X is squared again without them.

use ndarray::{Array2, ArrayView2, s};

use super::{Cut, Factors, Problem, product_into, tolerance};
use crate::Result;
use crate::linalg::eigen::{Eigen, Symmetric};
use crate::linalg::product::{gram, mirror_lower, multiply, side_by_side};
use crate::linalg::{Real, blas};
use crate::runtime::{blas_threads, memory};

/// Within this ratio of σ₁, squaring loses no more than a full SVD does.
const HARMLESS_RATIO: f64 = 4.0;

pub(super) fn leading<T: Real>(problem: &Problem<T>) -> Result<Factors<T>> {
    memory::require_room::<T>(5.0 * (problem.x.ncols() as f64).powi(2), "the Gram matrix")?;
    level(problem, None)
}

/// `allowed` is the absolute error allowed, known once the first level has seen σ₁.
fn level<T: Real>(problem: &Problem<T>, allowed: Option<f64>) -> Result<Factors<T>> {
    let Problem { x, cut, .. } = *problem;
    let square = square(x)?;
    let (n, norm) = (square.nrows(), square.diag().sum().wide().sqrt());
    let mut symmetric = Symmetric::new(square.view())?;
    // Where another level is likely, it will need all the vectors.
    let deep = |threshold: f64| {
        T::EPS * norm * norm
            > threshold * allowed.unwrap_or(tolerance::<T>() * norm + problem.slack) * 4.0
    };
    let count = match cut {
        Cut::Above(threshold) if deep(threshold) => n,
        Cut::Leading(rank) if 2 * rank > n => n,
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
        return factors(problem, &values[..cut.count(&values)], &vectors);
    }

    let (values, vectors) =
        if count < n { roots(symmetric.leading(n)?) } else { (values, vectors) };
    let trusted_above = (noise / allowed).max(2.0 * edge);
    let trusted = values.partition_point(|&value| value >= trusted_above).max(1);
    let head = factors(problem, &values[..trusted], &vectors)?;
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
        on_blas: head.on_blas,
        v: side_by_side(head.v.view(), multiply(rest, tail.v.view()).view()),
    })
}

/// Whether the eigensolver wakes the BLAS's threads, which then had better do the products too.
fn on_blas<T>(x: ArrayView2<T>) -> bool {
    blas_threads::woken_by(x.ncols()) && (x.is_standard_layout() || x.t().is_standard_layout())
}

fn square<T: Real>(x: ArrayView2<T>) -> Result<Array2<T>> {
    if !on_blas(x) {
        return Ok(gram(x));
    }
    let mut square = memory::matrix((x.ncols(), x.ncols())).reversed_axes();
    blas::add_outer(1.0, x.t(), square.as_slice_memory_order_mut().expect("contiguous"))?;
    mirror_lower(&mut square);
    Ok(square)
}

fn roots<T>(eigen: Eigen<T>) -> (Vec<f64>, Array2<T>) {
    (eigen.values.iter().map(|square| square.max(0.0).sqrt()).collect(), eigen.vectors)
}

fn factors<T: Real>(
    problem: &Problem<T>,
    values: &[f64],
    vectors: &Array2<T>,
) -> Result<Factors<T>> {
    let v = vectors.slice(s![.., ..values.len()]).to_owned();
    let mut image = memory::matrix((problem.x.nrows(), values.len()));
    let on_blas = on_blas(problem.x);
    product_into(on_blas, problem.x, v.view(), image.view_mut())?;
    Ok(Factors { image, values: values.to_vec(), v, on_blas })
}
