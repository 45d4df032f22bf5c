//! Errors across the boundary, in both directions.

use proxkit::Error;
use pyo3::exceptions::{
    PyArithmeticError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

/// The Python exception for a core error. One raised by the user's own code comes back as it was.
pub fn raised(error: Error) -> PyErr {
    match error {
        Error::External(source) => match source.downcast::<PyErr>() {
            Ok(original) => *original,
            Err(other) => PyRuntimeError::new_err(other.to_string()),
        },
        Error::Unsupported(message) => PyTypeError::new_err(message),
        Error::TooLarge(message) => PyMemoryError::new_err(message),
        Error::Numerical(message) => PyArithmeticError::new_err(message),
        other => PyValueError::new_err(other.to_string()),
    }
}

/// Runs Python code from inside the core, carrying any exception through it.
pub fn in_python<R>(body: impl FnOnce(Python<'_>) -> PyResult<R>) -> proxkit::Result<R> {
    Python::attach(body).map_err(|exception| Error::External(Box::new(exception)))
}

/// A `TypeError` that names the argument, what it must be, and the type it has.
pub fn wrong_type(argument: &str, must_be: &str, got: &Bound<'_, PyAny>) -> PyErr {
    let kind = got.get_type().name().map_or_else(|_| "?".into(), |name| name.to_string());
    PyTypeError::new_err(format!("{argument} must be {must_be}, got {kind}"))
}
