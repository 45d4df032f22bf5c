//! Matrix products, threaded on the crate's own pool so that they also run inside its tasks.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::Real;
use crate::runtime::{memory, parallel};

/// Entries of a tall matrix that one step of [`gram`] keeps in cache.
const GRAM_ENTRIES: usize = 40_000;
/// The width at which a diagonal block of a Gram matrix is computed whole, both halves.
const GRAM_LEAF: usize = 48;

/// A·B, row-major.
pub fn multiply<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    let mut c = memory::matrix((a.nrows(), b.ncols()));
    multiply_into(1.0, a, b, 0.0, c.view_mut());
    c
}

/// A·x.
pub fn times_vector<T: Real>(a: ArrayView2<T>, x: ArrayView1<T>) -> Array1<T> {
    let mut y = Array1::zeros(a.nrows());
    multiply_into(1.0, a, x.insert_axis(Axis(1)), 0.0, y.view_mut().insert_axis(Axis(1)));
    y
}

/// C ← α·A·B + β·C, for any layouts. With β = 0, C is not read.
///
/// # Panics
/// If the shapes do not agree.
pub fn multiply_into<T: Real>(
    alpha: f64,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    beta: f64,
    mut c: ArrayViewMut2<T>,
) {
    let ((m, n), depth) = (c.dim(), a.ncols());
    assert!(a.nrows() == m && b.dim() == (depth, n), "shapes of a product must agree");
    // A thin product is bound by reading its large factor, not by its arithmetic.
    let pieces = parallel::pieces(2 * m.max(8) * n.max(8) * depth.max(8));
    if pieces == 1 || c.is_empty() {
        serial(alpha, a, b, beta, c);
    } else if depth > 4 * m.max(n) {
        let partials = parallel::map(parallel::ranges(depth, pieces), |inner| {
            multiply(a.slice(s![.., inner.clone()]), b.slice(s![inner, ..]))
        });
        scale(beta, c.view_mut());
        partials.iter().for_each(|partial| c.scaled_add(T::of(alpha), partial));
    } else {
        let (a, b, mut c) = if m >= n {
            (a, b, c)
        } else {
            (b.reversed_axes(), a.reversed_axes(), c.reversed_axes())
        };
        let rows = a.nrows().div_ceil(pieces);
        let bands = a.axis_chunks_iter(Axis(0), rows).zip(c.axis_chunks_iter_mut(Axis(0), rows));
        parallel::map(bands, |(a, c)| serial(alpha, a, b, beta, c));
    }
}

fn scale<T: Real>(factor: f64, mut c: ArrayViewMut2<T>) {
    if factor == 0.0 {
        c.fill(T::zero());
    } else if factor != 1.0 {
        c *= T::of(factor);
    }
}

#[allow(unsafe_code)]
fn serial<T: Real>(
    alpha: f64,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    beta: f64,
    mut c: ArrayViewMut2<T>,
) {
    let ((m, n), depth) = (c.dim(), a.ncols());
    if m == 0 || n == 0 || depth == 0 {
        return scale(beta, c);
    }
    let [c_rows, c_cols] = [c.strides()[0], c.strides()[1]];
    // SAFETY: the shapes were checked, each pointer goes with its own view's strides, and `c` is
    // borrowed uniquely. `gemm` supports both types that implement `Real`.
    unsafe {
        gemm::gemm(
            m,
            n,
            depth,
            c.as_mut_ptr(),
            c_cols,
            c_rows,
            beta != 0.0,
            a.as_ptr(),
            a.strides()[1],
            a.strides()[0],
            b.as_ptr(),
            b.strides()[1],
            b.strides()[0],
            T::of(beta),
            T::of(alpha),
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// AᵀA, in little more than half the operations of a general product.
pub fn gram<T: Real>(a: ArrayView2<T>) -> Array2<T> {
    let (m, n) = a.dim();
    let band_gram = |band: ArrayView2<T>| {
        let mut sum = memory::matrix((n, n));
        add_lower_gram(band, sum.view_mut());
        sum
    };
    // Each band has a sum of its own, so only a tall matrix is cut into many.
    let bands = parallel::pieces(m * n * n.max(16)).min(2 + 2 * m / n.max(1));
    let mut sum = if bands == 1 {
        band_gram(a)
    } else {
        let sums = parallel::map(a.axis_chunks_iter(Axis(0), m.div_ceil(bands)), band_gram);
        sums.into_iter().reduce(|sum, next| sum + next).expect("there is a band")
    };
    mirror_lower(&mut sum);
    sum
}

/// Adds AᵀA to the lower triangle of `sum`. What lands above the diagonal is not meaningful.
pub fn add_lower_gram<T: Real>(a: ArrayView2<T>, mut sum: ArrayViewMut2<T>) {
    for rows in a.axis_chunks_iter(Axis(0), (GRAM_ENTRIES / a.ncols().max(1)).clamp(192, 1024)) {
        add_triangle(rows, sum.view_mut());
    }
}

fn add_triangle<T: Real>(a: ArrayView2<T>, mut sum: ArrayViewMut2<T>) {
    let n = a.ncols();
    if n <= GRAM_LEAF {
        return serial(1.0, a.t(), a, 1.0, sum);
    }
    // Whole register tiles in both precisions.
    let half = (n / 2).next_multiple_of(16);
    let (left, right) = a.split_at(Axis(1), half);
    add_triangle(left, sum.slice_mut(s![..half, ..half]));
    serial(1.0, right.t(), left, 1.0, sum.slice_mut(s![half.., ..half]));
    add_triangle(right, sum.slice_mut(s![half.., half..]));
}

/// Copies the lower triangle of a square matrix onto the upper.
pub fn mirror_lower<T: Real>(matrix: &mut Array2<T>) {
    const BAND: usize = 32;
    let n = matrix.nrows();
    for start in (0..n).step_by(BAND) {
        for row in start..n {
            for col in start..row.min(start + BAND) {
                matrix[[col, row]] = matrix[[row, col]];
            }
        }
    }
}

/// A·diag(`factors`), row-major, over as many leading columns as there are factors.
pub fn scale_columns<T: Real>(
    a: ArrayView2<T>,
    factors: impl IntoIterator<Item = f64>,
) -> Array2<T> {
    let factors: Vec<T> = factors.into_iter().map(T::of).collect();
    let mut scaled = Array2::zeros((a.nrows(), factors.len()));
    scaled.assign(&a.slice(s![.., ..factors.len()]));
    if let Some(entries) = scaled.as_slice_mut() {
        for row in entries.chunks_exact_mut(factors.len().max(1)) {
            row.iter_mut().zip(&factors).for_each(|(entry, &factor)| *entry *= factor);
        }
    }
    scaled
}

/// These rows of A, row-major; several times faster than `ndarray`'s `select`.
pub fn select_rows<T: Real>(a: ArrayView2<T>, rows: &[usize]) -> Array2<T> {
    let mut entries = Vec::with_capacity(rows.len() * a.ncols());
    for &row in rows {
        match a.row(row).to_slice() {
            Some(row) => entries.extend_from_slice(row),
            None => entries.extend(a.row(row)),
        }
    }
    Array2::from_shape_vec((rows.len(), a.ncols()), entries).expect("whole rows")
}

/// [A B], row-major.
pub fn side_by_side<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    let mut both = Array2::zeros((a.nrows(), a.ncols() + b.ncols()));
    both.slice_mut(s![.., ..a.ncols()]).assign(&a);
    both.slice_mut(s![.., a.ncols()..]).assign(&b);
    both
}
