use pyo3::types::PyTuple;

use crate::functions::class::support::*;
use crate::functions::{Argument, Handle};

catalogue! {
    /// f(x₁ + … + xₖ), over a tuple of k = `blocks` arrays of one shape.
    OfSum(f: Handle, blocks: usize = 2) => pk::OfSum::new(f.get::<T>()?, *blocks)?;
}

/// f₁(x₁) + f₂(x₂) + …, over a tuple with one block for each function.
#[pyclass(module = "proxkit", extends = Builtin, frozen)]
pub struct SeparableSum;

#[pymethods]
impl SeparableSum {
    #[new]
    #[pyo3(signature = (*fs))]
    fn new(fs: &Bound<'_, PyTuple>) -> PyResult<PyClassInitializer<Self>> {
        fn build<T: Precision>(parts: &[Arc<Handle>]) -> proxkit::Result<Shared<T>> {
            let parts = parts.iter().map(|part| part.get()).collect::<proxkit::Result<Vec<_>>>()?;
            Ok(Arc::new(pk::SeparableSum::new(parts)))
        }
        let parts = fs.iter().map(|f| Handle::parse(&f, "each of fs").map(Arc::new));
        let parts = parts.collect::<PyResult<Vec<_>>>()?;
        let given = parts
            .iter()
            .map(|part| Given { name: "fs", optional: false, value: part.clone() })
            .collect();
        let twins = Twins::new(build(&parts).map_err(raised)?, move || build(&parts));
        Ok(Builtin::new(twins, given)?.add_subclass(Self))
    }
}
