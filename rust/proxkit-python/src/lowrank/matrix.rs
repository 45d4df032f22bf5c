//! The forms of matrix in `proxkit._matrix`, borrowed as the core's `Data`.

use half::f16;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use proxkit::lowrank::{Cluster, Data, Number, Sparse, Values};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::errors::in_python;

/// Makes the `Data`. It may sort entries, so it is called without the GIL.
pub type Recipe<'a> = Box<dyn FnOnce() -> proxkit::Result<Data<'a>> + Send + 'a>;

pub enum Matrix<'py> {
    Dense {
        cells: Coded<'py>,
        /// Each is zero at missing cells.
        masks: Vec<Coded<'py>>,
        streamed: bool,
    },
    Compressed {
        shape: (usize, usize),
        starts: PyReadonlyArray1<'py, i64>,
        positions: PyReadonlyArray1<'py, u32>,
        values: Floats<'py>,
        by_columns: bool,
    },
    Listed {
        shape: (usize, usize),
        rows: PyReadonlyArray1<'py, u32>,
        cols: PyReadonlyArray1<'py, u32>,
        values: Floats<'py>,
    },
    Remote {
        shape: (usize, usize),
        single: bool,
        cluster: Scheduler,
    },
}

impl<'py> FromPyObject<'_, 'py> for Matrix<'py> {
    type Error = PyErr;

    /// Each form is a named tuple, with the fields of its variant in order.
    fn extract(form: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match &*form.get_type().name()?.to_cow()? {
            "Dense" => form.extract().map(|(cells, masks, streamed)| Self::Dense {
                cells,
                masks,
                streamed,
            }),
            "Compressed" => form.extract().map(|(shape, starts, positions, values, by_columns)| {
                Self::Compressed { shape, starts, positions, values, by_columns }
            }),
            "Listed" => form.extract().map(|(shape, rows, cols, values)| Self::Listed {
                shape,
                rows,
                cols,
                values,
            }),
            _ => form.extract().map(|(shape, single, cluster)| Self::Remote {
                shape,
                single,
                cluster,
            }),
        }
    }
}

/// Entries as unsigned integers of their size, and NumPy's code for their true type.
type Coded<'py> = (Bits<'py>, String);

#[derive(FromPyObject)]
pub enum Bits<'py> {
    Eight(PyReadonlyArray2<'py, u64>),
    Four(PyReadonlyArray2<'py, u32>),
    Two(PyReadonlyArray2<'py, u16>),
    One(PyReadonlyArray2<'py, u8>),
}

#[derive(FromPyObject)]
pub enum Floats<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

/// A Python callable that runs a pass over all blocks.
#[derive(FromPyObject)]
pub struct Scheduler(Py<PyAny>);

impl Cluster for Scheduler {
    fn run(&self, pass: &[u8]) -> proxkit::Result<Vec<u8>> {
        in_python(|py| {
            Ok(self
                .0
                .bind(py)
                .call1((PyBytes::new(py, pass),))?
                .extract::<PyBackedBytes>()?
                .to_vec())
        })
    }
}

/// Reads each entry's bits as the type that `code`, such as "<f4" or "|u1", names.
fn decoded<'a>((bits, code): &'a Coded<'_>) -> PyResult<Data<'a>> {
    let swapped = code.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
    macro_rules! by_code {
        ($($name:literal $size:ident $single:literal $decode:expr;)+) => {
            match (&code[1..], bits) {
                $(($name, Bits::$size(bits)) if swapped => Ok(Data::decoded(bits.as_array(), |bits| $decode(bits.swap_bytes()), $single)),
                ($name, Bits::$size(bits)) => Ok(Data::decoded(bits.as_array(), $decode, $single)),)+
                _ => Err(PyTypeError::new_err(format!("a matrix cannot have dtype {code}"))),
            }
        };
    }
    by_code! {
        "f8" Eight false f64::from_bits;
        "f4" Four true |bits| f64::from(f32::from_bits(bits));
        "f2" Two true |bits| f16::from_bits(bits).to_f64();
        "i8" Eight false |bits| u64::cast_signed(bits) as f64;
        "i4" Four false |bits| f64::from(u32::cast_signed(bits));
        "i2" Two false |bits| f64::from(u16::cast_signed(bits));
        "i1" One false |bits| f64::from(u8::cast_signed(bits));
        "u8" Eight false |bits: u64| bits as f64;
        "u4" Four false <f64 as From<u32>>::from;
        "u2" Two false <f64 as From<u16>>::from;
        "u1" One false <f64 as From<u8>>::from;
        "b1" One false |bits: u8| f64::from(bits.min(1));
        // The mask of a masked array, which is true at missing cells.
        "!b1" One false |bits: u8| f64::from(bits == 0);
    }
}

impl Matrix<'_> {
    pub fn recipe(&self) -> PyResult<Recipe<'_>> {
        Ok(match self {
            Self::Dense { cells, masks, streamed } => {
                let data = if *streamed { decoded(cells)?.streamed() } else { decoded(cells)? };
                let masks = masks.iter().map(decoded).collect::<PyResult<Vec<_>>>()?;
                Box::new(move || masks.into_iter().try_fold(data, Data::observed))
            }
            &Self::Compressed { shape, ref starts, ref positions, ref values, by_columns } => {
                let (starts, positions) = (starts.as_slice()?, positions.as_slice()?);
                let values: Values = match values {
                    Floats::Double(values) => values.as_slice()?.into(),
                    Floats::Single(values) => values.as_slice()?.into(),
                };
                let build = if by_columns { Sparse::from_columns } else { Sparse::from_rows };
                Box::new(move || Ok(build(shape, starts, positions, values)?.into()))
            }
            &Self::Listed { shape, ref rows, ref cols, ref values } => {
                let (rows, cols) = (rows.as_slice()?, cols.as_slice()?);
                match values {
                    Floats::Double(values) => listed(shape, rows, cols, values.as_slice()?),
                    Floats::Single(values) => listed(shape, rows, cols, values.as_slice()?),
                }
            }
            &Self::Remote { shape, single, ref cluster } => {
                Box::new(move || Ok(Data::on_cluster(cluster, shape, single)))
            }
        })
    }
}

fn listed<'a>(
    shape: (usize, usize),
    rows: &'a [u32],
    cols: &'a [u32],
    values: &'a [impl Number],
) -> Recipe<'a> {
    Box::new(move || Ok(Sparse::from_triplets(shape, rows, cols, values)?.into()))
}
