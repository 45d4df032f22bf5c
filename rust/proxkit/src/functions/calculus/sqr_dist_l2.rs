use super::MoreauEnvelope;
use super::set::Set;
use crate::functions::support::*;

/// Half the squared distance to a set. Its gradient is x minus its projection.
#[derive(Clone)]
pub struct SqrDistL2<T>(MoreauEnvelope<T>);

impl<T: Real> SqrDistL2<T> {
    /// Refuses a `set` without [`Properties::INDICATOR`].
    pub fn new(set: impl Function<T> + 'static) -> Result<Self> {
        MoreauEnvelope::new(Set::new(Arc::new(set))?, 1.0).map(Self)
    }
}

special_case!(SqrDistL2<T>);
