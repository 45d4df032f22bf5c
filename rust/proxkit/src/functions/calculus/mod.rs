//! Rules that make functions from functions.

mod along_axis;
mod conjugate;
mod dist_l2;
mod moreau_envelope;
mod of_sum;
mod precompose;
mod regularize;
mod scaled;
mod separable_sum;
mod set;
mod sqr_dist_l2;
mod successive;
mod sum;
mod tilt;
mod translate;

pub use along_axis::AlongAxis;
pub use conjugate::Conjugate;
pub use dist_l2::DistL2;
pub use moreau_envelope::MoreauEnvelope;
pub use of_sum::OfSum;
pub use precompose::Precompose;
pub(crate) use precompose::image_layout;
pub use regularize::Regularize;
pub use scaled::Scaled;
pub use separable_sum::{Functions, SeparableSum};
pub use sqr_dist_l2::SqrDistL2;
pub(super) use successive::Successive;
pub use sum::Sum;
pub use tilt::Tilt;
pub use translate::Translate;
