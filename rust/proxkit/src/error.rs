//! The crate's error type, and the checks on scalar arguments that produce it.

/// Why a call was refused or could not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has a value or shape that the call cannot take.
    #[error("{argument} {reason}")]
    Invalid {
        /// The argument's name.
        argument: &'static str,
        /// The rest of a sentence that starts with that name.
        reason: String,
    },
    /// A function lacks an operation, such as a gradient, that the call needs.
    #[error("{0}")]
    Unsupported(String),
    /// The job exceeds the machine's memory or LAPACK's 32-bit sizes.
    #[error("{0}")]
    TooLarge(String),
    /// Every LAPACK driver for a factorisation gave up, or an intermediate value overflowed.
    #[error("{0}")]
    Numerical(String),
    /// An error from the caller's own code (a function, callback or executor), passed on whole.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An [`Error::Invalid`] that reads "`argument` `reason`".
    pub fn invalid(argument: &'static str, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Invalid { argument, reason }
    }

    /// The refusal of an infinite cell in a matrix that may have missing ones.
    pub(crate) fn infinite(argument: &'static str, cell: (usize, usize)) -> Self {
        Self::invalid(
            argument,
            format!("must not be infinite, but is at {cell:?}; use NaN for a missing cell"),
        )
    }

    /// Blames `to` for what was blamed on `from`, where a caller knows the value by another name.
    pub fn renaming(self, from: &str, to: &'static str) -> Self {
        match self {
            Self::Invalid { argument, reason } if argument == from => Self::invalid(to, reason),
            other => other,
        }
    }
}

/// Returns `value` if it `holds`; otherwise an error that says what it must be.
pub(crate) fn require(
    argument: &'static str,
    value: f64,
    holds: bool,
    must_be: &str,
) -> Result<f64> {
    if holds {
        Ok(value)
    } else {
        Err(Error::invalid(argument, format!("must be {must_be}, got {value:?}")))
    }
}

pub(crate) fn nonnegative(argument: &'static str, value: f64) -> Result<f64> {
    require(argument, value, value >= 0.0 && value.is_finite(), "finite and nonnegative")
}

pub(crate) fn positive(argument: &'static str, value: f64) -> Result<f64> {
    require(argument, value, value > 0.0 && value.is_finite(), "finite and positive")
}
