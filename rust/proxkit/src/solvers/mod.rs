//! Splitting solvers. Each is a step rule under one driver.

mod davis_yin;
pub(crate) mod driver;
mod forward_backward;
mod lbfgs;
pub(crate) mod momentum;
mod options;
mod oracle;
mod panoc;
mod primal_dual;
mod report;
mod setup;
mod splitting;
mod stepper;

pub use davis_yin::{admm, davis_yin};
pub use forward_backward::{fista, proximal_gradient};
pub use options::{Observer, Options};
pub use panoc::panoc;
pub use primal_dual::primal_dual;
pub use report::{Iteration, Report, Solution, Status};
pub use splitting::Dual;
