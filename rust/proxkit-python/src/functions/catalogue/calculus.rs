use pyo3::types::PyTuple;

use crate::functions::Argument;
use crate::functions::class::support::*;

catalogue! {
    /// f(x₁ + … + xₖ), over a tuple of k = `blocks` arrays of one shape.
    OfSum(f: Handle, blocks: usize = 2) => pk::OfSum::new(f.get::<T>()?, *blocks)?;
    /// The sum of `f` over every one-dimensional slice along `axis`: a matrix's columns, for axis 0.
    AlongAxis(f: Handle, axis: isize) => pk::AlongAxis::new(f.get::<T>()?, *axis);
    /// a·f, for a positive `a`. Also written `a * f`.
    Scaled(f: Handle, a: f64) => pk::Scaled::new(f.get::<T>()?, *a)?;
    /// f + g, which has a gradient if both have, and no prox. Also written `f + g`.
    Sum(f: Handle, g: Handle) => pk::Sum::new(f.get::<T>()?, g.get::<T>()?);
    /// f(x − b).
    Translate(f: Handle, b: Parameter) => pk::Translate::new(f.get::<T>()?, b.clone())?;
    /// f(x) + ⟨c, x⟩.
    Tilt(f: Handle, c: Parameter) => pk::Tilt::new(f.get::<T>()?, c.clone())?;
    /// f(x) + rho·‖x‖²/2.
    Regularize(f: Handle, rho: f64) => pk::Regularize::new(f.get::<T>()?, *rho)?;
    /// f(Ax). It has a gradient if `f` has, and a prox if `f` has and AAᵀ = αI.
    Precompose(f: Handle, A: Map) => pk::Precompose::new(f.get::<T>()?, A.get::<T>()?)?;
    /// f*(y) = sup ⟨y, x⟩ − f(x), for a convex `f` with a prox.
    Conjugate(f: Handle) => pk::Conjugate::new(f.get::<T>()?)?;
    /// min f(z) + ‖z − x‖²/(2·step) over z: `f` made smooth.
    MoreauEnvelope(f: Handle, step: f64 = 1.0) => pk::MoreauEnvelope::new(f.get::<T>()?, *step)?;
    /// The distance to `set`.
    DistL2(set: Handle) => pk::DistL2::new(set.get::<T>()?)?;
    /// Half the squared distance to `set`.
    SqrDistL2(set: Handle) => pk::SqrDistL2::new(set.get::<T>()?)?;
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
