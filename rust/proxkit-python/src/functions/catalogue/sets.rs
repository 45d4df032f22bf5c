use crate::functions::class::support::*;

catalogue! {
    /// The x with lower ≤ x ≤ upper. Each bound is a number or an array, and may be infinite.
    IndBox(lower: Parameter, upper: Parameter) => pk::IndBox::new(lower.clone(), upper.clone())?;
    /// The x with no negative entry.
    IndNonnegative() => pk::IndNonnegative::default();
    /// The one point `p`.
    IndPoint(p: Parameter) => pk::IndPoint::new(p.clone())?;
    /// The x with at most `k` nonzero entries. Among ties the prox keeps the first.
    IndBallL0(k: usize) => pk::IndBallL0::new(*k);
    /// The x with ‖x‖₁ ≤ radius.
    IndBallL1(radius: f64 = 1.0) => pk::IndBallL1::new(*radius)?;
    /// The x with ‖x‖₂ ≤ radius.
    IndBallL2(radius: f64 = 1.0) => pk::IndBallL2::new(*radius)?;
    /// The x with max |xᵢ| ≤ radius.
    IndBallLinf(radius: f64 = 1.0) => pk::IndBallLinf::new(*radius)?;
    /// The x with ‖x‖₂ = radius.
    IndSphereL2(radius: f64 = 1.0) => pk::IndSphereL2::new(*radius)?;
    /// The nonnegative x that sum to `total`.
    IndSimplex(total: f64 = 1.0) => pk::IndSimplex::new(*total)?;
    /// The x with ⟨a, x⟩ ≤ b.
    IndHalfspace(a: Parameter, b: f64) => pk::IndHalfspace::new(a.clone(), *b)?;
    /// The x with ⟨a, x⟩ = b.
    IndHyperplane(a: Parameter, b: f64) => pk::IndHyperplane::new(a.clone(), *b)?;
    /// The x with Ax = b. The rows of `A` may be dependent.
    IndAffine(A: Map, b: Parameter) => pk::IndAffine::new(A.get::<T>()?, b.clone())?;
    /// The second-order cone: the vectors with ‖x[1:]‖₂ ≤ x[0].
    IndSOC() => pk::IndSoc;
    /// The vectors that never fall.
    IndIsotonic() => pk::IndIsotonic;
    /// The matrices that are constant along each diagonal.
    IndToeplitz() => pk::IndToeplitz::default();
    /// The matrices that are constant along each antidiagonal.
    IndHankel() => pk::IndHankel::default();
}
