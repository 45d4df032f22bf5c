//! The machinery under the low-rank calls: two kinds of step, a continuation, and a certificate.

mod alternation;
mod certificate;
mod columns;
mod components;
mod descent;
mod garrote;
mod iterate;
mod level;
mod penalised;
mod problem;
mod sketch;

pub use {
    alternation::*, certificate::*, descent::*, garrote::*, iterate::*, level::*, penalised::*,
    problem::*, sketch::*,
};
