//! Products of a dense table with a sparse vector: the inner loops of sparse completion.
//!
//! Each loop keeps a panel of its short vector in registers while it walks the table's rows.

use std::ops::{Deref, DerefMut};

use ndarray::{Array2, ArrayView2};
use pulp::{Arch, Simd, WithSimd};

use super::Real;
use crate::runtime::vectorized;

/// Table widths are multiples of this: an AVX-512 register of `f64`, or an AVX2 one of `f32`.
pub const LANES: usize = 8;
/// The most registers in a panel.
const PANEL: usize = 6;
/// In bytes; also the size of an AVX-512 register.
const CACHE_LINE: usize = 64;

/// A row-major matrix whose rows are whole, aligned vectors, padded with zeros.
pub struct Table<T> {
    storage: Vec<T>,
    start: usize,
    /// The rows and columns of the matrix.
    shape: (usize, usize),
    /// The length of a padded row.
    pub width: usize,
}

impl<T: Real> Table<T> {
    /// A matrix of zeros.
    pub fn zeros(shape: (usize, usize)) -> Self {
        let width = shape.1.next_multiple_of(LANES).max(LANES);
        let mut storage = vec![T::zero(); shape.0 * width + CACHE_LINE];
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);
        storage.truncate(start + shape.0 * width);
        Self { storage, start, shape, width }
    }

    /// A rounded copy of `matrix`.
    pub fn of(matrix: ArrayView2<f64>) -> Self {
        let (mut table, matrix) = (Self::zeros(matrix.dim()), matrix.as_standard_layout());
        let (width, entries) = (table.width, matrix.as_slice().expect("row-major"));
        vectorized(
            #[inline(always)]
            || {
                for (line, row) in
                    table.chunks_exact_mut(width).zip(entries.chunks_exact(matrix.ncols().max(1)))
                {
                    line.iter_mut().zip(row).for_each(|(entry, &value)| *entry = T::of(value));
                }
            },
        );
        table
    }

    /// The matrix, without its padding.
    pub fn matrix(&self) -> Array2<f64> {
        let mut entries = Vec::with_capacity(self.shape.0 * self.shape.1);
        vectorized(
            #[inline(always)]
            || {
                for line in self.chunks_exact(self.width) {
                    entries.extend(line[..self.shape.1].iter().map(|entry| entry.wide()));
                }
            },
        );
        Array2::from_shape_vec(self.shape, entries).expect("a line for each row")
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

/// The loops, for one element type. The short vector is as long as a padded row.
pub trait Indexed: Sized {
    /// `out[e]` ← ⟨`table[rows[e]]`, `x`⟩.
    fn dots(table: &[Self], rows: &[u32], x: &[Self], out: &mut [Self]);
    /// `sum` += Σ `weights[e]`·`table[rows[e]]`.
    fn gather(table: &[Self], rows: &[u32], weights: &[Self], sum: &mut [Self]);
    /// `sum` += Σ `table[rows[e]]`², entry by entry.
    fn gather_squares(table: &[Self], rows: &[u32], sum: &mut [Self]);
    /// `table[rows[e]]` += `weights[e]`·`x`.
    fn scatter(table: &mut [Self], rows: &[u32], weights: &[Self], x: &[Self]);
}

/// Defines `$name` to run `$body` on each panel of `$short`, with the CPU's widest instruction set
/// as `$simd`. The panel is `W` vectors from vector `$at`, in rows of `$width` vectors.
macro_rules! kernel {
    ($name:ident($($argument:ident: $type:ty),+) over $view:ident($short:ident), |$simd:ident, $at:ident, $width:ident| $body:block) => {
        fn $name<'a>($($argument: $type),+) {
            #[inline(always)]
            fn panel<'a, S: Simd, const W: usize>($simd: S, $at: usize, $width: usize, $($argument: $type),+) $body

            struct Call<'a> { $($argument: $type),+ }
            impl WithSimd for Call<'_> {
                type Output = ();
                #[inline(always)]
                fn with_simd<S: Simd>(self, simd: S) {
                    let Self { $($argument),+ } = self;
                    let (mut at, width) = (0, S::$view($short).0.len());
                    for panels_left in (1..=width.div_ceil(PANEL)).rev() {
                        let size = (width - at).div_ceil(panels_left);
                        match size {
                            1 => panel::<S, 1>(simd, at, width, $($argument),+),
                            2 => panel::<S, 2>(simd, at, width, $($argument),+),
                            3 => panel::<S, 3>(simd, at, width, $($argument),+),
                            4 => panel::<S, 4>(simd, at, width, $($argument),+),
                            5 => panel::<S, 5>(simd, at, width, $($argument),+),
                            _ => panel::<S, PANEL>(simd, at, width, $($argument),+),
                        }
                        at += size;
                    }
                }
            }
            dispatch(size_of_val($short), Call { $($argument),+ });
        }
    };
}

/// Runs `kernel` with the widest vectors that divide a row of this many bytes.
#[inline(always)]
fn dispatch(row_bytes: usize, kernel: impl WithSimd<Output = ()>) {
    match Arch::new() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) if !row_bytes.is_multiple_of(CACHE_LINE) => Arch::V3(*simd),
        widest => widest,
    }
    .dispatch(kernel);
}

#[inline(always)]
fn window<V, const W: usize>(vectors: &[V], at: usize) -> &[V; W] {
    vectors[at..].first_chunk().expect("the panel lies in the table")
}

#[inline(always)]
fn window_mut<V, const W: usize>(vectors: &mut [V], at: usize) -> &mut [V; W] {
    vectors[at..].first_chunk_mut().expect("the panel lies in the table")
}

macro_rules! indexed {
    ($type:ident: $view:ident $view_mut:ident $splat:ident $mul_add:ident $reduce:ident) => {
        impl Indexed for $type {
            fn dots(table: &[Self], rows: &[u32], x: &[Self], out: &mut [Self]) {
                kernel!(dots(table: &'a [$type], rows: &'a [u32], x: &'a [$type], out: &'a mut [$type]) over $view(x), |simd, at, width| {
                    let (table, x) = (S::$view(table).0, *window::<_, W>(S::$view(x).0, at));
                    for (&row, out) in rows.iter().zip(out) {
                        let mut sum = simd.$splat(0.0);
                        for (&entry, x) in window::<_, W>(table, row as usize * width + at).iter().zip(x) {
                            sum = simd.$mul_add(entry, x, sum);
                        }
                        *out = if at == 0 { simd.$reduce(sum) } else { *out + simd.$reduce(sum) };
                    }
                });
                dots(table, rows, x, out);
            }

            fn gather(table: &[Self], rows: &[u32], weights: &[Self], sum: &mut [Self]) {
                kernel!(gather(table: &'a [$type], rows: &'a [u32], weights: &'a [$type], sum: &'a mut [$type]) over $view(sum), |simd, at, width| {
                    let (table, sum) = (S::$view(table).0, window_mut::<_, W>(S::$view_mut(sum).0, at));
                    let mut held = *sum;
                    for (&row, &weight) in rows.iter().zip(weights) {
                        for (held, &entry) in held.iter_mut().zip(window::<_, W>(table, row as usize * width + at)) {
                            *held = simd.$mul_add(entry, simd.$splat(weight), *held);
                        }
                    }
                    *sum = held;
                });
                gather(table, rows, weights, sum);
            }

            fn gather_squares(table: &[Self], rows: &[u32], sum: &mut [Self]) {
                kernel!(squares(table: &'a [$type], rows: &'a [u32], sum: &'a mut [$type]) over $view(sum), |simd, at, width| {
                    let (table, sum) = (S::$view(table).0, window_mut::<_, W>(S::$view_mut(sum).0, at));
                    let mut held = *sum;
                    for &row in rows {
                        for (held, &entry) in held.iter_mut().zip(window::<_, W>(table, row as usize * width + at)) {
                            *held = simd.$mul_add(entry, entry, *held);
                        }
                    }
                    *sum = held;
                });
                squares(table, rows, sum);
            }

            fn scatter(table: &mut [Self], rows: &[u32], weights: &[Self], x: &[Self]) {
                kernel!(scatter(table: &'a mut [$type], rows: &'a [u32], weights: &'a [$type], x: &'a [$type]) over $view(x), |simd, at, width| {
                    let (table, x) = (S::$view_mut(table).0, *window::<_, W>(S::$view(x).0, at));
                    for (&row, &weight) in rows.iter().zip(weights) {
                        for (sum, x) in window_mut::<_, W>(table, row as usize * width + at).iter_mut().zip(x) {
                            *sum = simd.$mul_add(x, simd.$splat(weight), *sum);
                        }
                    }
                });
                scatter(table, rows, weights, x);
            }
        }
    };
}

indexed!(f32: as_simd_f32s as_mut_simd_f32s splat_f32s mul_add_e_f32s reduce_sum_f32s);
indexed!(f64: as_simd_f64s as_mut_simd_f64s splat_f64s mul_add_e_f64s reduce_sum_f64s);
