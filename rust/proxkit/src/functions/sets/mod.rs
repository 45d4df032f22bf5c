//! Indicator functions: 0 on a set and infinite off it. Their prox is the projection.

mod ind_affine;
mod ind_ball_l0;
mod ind_ball_l1;
mod ind_ball_l2;
mod ind_ball_linf;
mod ind_box;
mod ind_halfspace;
mod ind_hankel;
mod ind_hyperplane;
mod ind_isotonic;
mod ind_nonnegative;
mod ind_point;
mod ind_simplex;
mod ind_soc;
mod ind_sphere_l2;
mod ind_toeplitz;
mod plane;

pub use ind_affine::IndAffine;
pub use ind_ball_l0::IndBallL0;
pub use ind_ball_l1::IndBallL1;
pub use ind_ball_l2::IndBallL2;
pub use ind_ball_linf::IndBallLinf;
pub use ind_box::IndBox;
pub use ind_halfspace::IndHalfspace;
pub use ind_hankel::IndHankel;
pub use ind_hyperplane::IndHyperplane;
pub use ind_isotonic::IndIsotonic;
pub use ind_nonnegative::IndNonnegative;
pub use ind_point::IndPoint;
pub use ind_simplex::IndSimplex;
pub use ind_soc::IndSoc;
pub use ind_sphere_l2::IndSphereL2;
pub use ind_toeplitz::IndToeplitz;
