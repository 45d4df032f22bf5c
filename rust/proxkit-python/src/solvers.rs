//! The generic solvers.

use numpy::prelude::*;
use proxkit::functions::{Shared, Variable};
use proxkit::solvers;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Arrays, uninitialised};
use crate::errors::raised;
use crate::functions::{Argument, Handle, Precision};
use crate::run::{Controls, ReportParts, report_parts};

/// Runs the solver called `method` on `functions`, which are its f, g and h.
#[pyfunction(name = "_solve")]
pub fn solve<'py>(
    method: &str,
    functions: Vec<Bound<'py, PyAny>>,
    x0: &Bound<'py, PyAny>,
    controls: Controls,
) -> PyResult<(Bound<'py, PyAny>, ReportParts)> {
    let named = functions.iter().zip(["f", "g", "h"]);
    let functions = named
        .map(|(function, name)| Handle::parse(function, name))
        .collect::<PyResult<Vec<_>>>()?;
    let start = Arrays::read(x0, "x0")?;
    let solve_in = if start.single() { solve_in::<f32> } else { solve_in::<f64> };
    solve_in(method, &functions, &start, &controls)
}

fn solve_in<'py, T: Precision>(
    method: &str,
    functions: &[Handle],
    start: &Arrays<'py>,
    controls: &Controls,
) -> PyResult<(Bound<'py, PyAny>, ReportParts)> {
    let py = start.py;
    let functions = functions
        .iter()
        .map(Handle::get)
        .collect::<proxkit::Result<Vec<Shared<T>>>>()
        .map_err(raised)?;
    let entries = start.flat::<T>()?;
    let x0 = Variable { layout: start.layout.clone(), data: entries.as_slice()?.into() };
    let solution = match (method, &functions[..]) {
        ("proximal_gradient", [f, g]) => {
            controls.run(py, |options| solvers::proximal_gradient(f, g, &x0, options))
        }
        ("fista", [f, g]) => controls.run(py, |options| solvers::fista(f, g, &x0, options)),
        _ => Err(PyValueError::new_err(format!(
            "no solver {method} takes {} functions",
            functions.len()
        ))),
    }?;
    let x = uninitialised::<T>(py, &start.layout);
    x.try_readwrite()?.as_slice_mut()?.copy_from_slice(&solution.x.data);
    Ok((start.like(x)?, report_parts(&solution.report)))
}
