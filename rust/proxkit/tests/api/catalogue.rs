//! The catalogue and the solvers from Rust, with a function and a map of the caller's own.

use ndarray::{Array1, array};
use proxkit::linalg::maps::{Dense, FiniteDifferences, LinearMap, Sparse};
use proxkit::prelude::*;
use proxkit::{Error, Result};

/// Σ max(xᵢ, 0)
struct PositivePart;

impl Function<f64> for PositivePart {
    fn properties(&self) -> Properties {
        Properties::PROX | Properties::CONVEX | Properties::ORDER_FREE
    }
    fn evaluate(&self, x: View<f64>, _: &mut Workspace) -> Result<f64> {
        Ok(x.data.iter().filter(|x| **x > 0.0).sum())
    }
    fn write_prox(&self, mut x: InOut<f64>, step: &Step<f64>, work: &mut Workspace) -> Result<f64> {
        let step = step.uniform()?;
        x.map(move |x| x - x.clamp(0.0, step));
        self.evaluate(x.input(), work)
    }
}

/// Reverses a vector of three.
struct Reversal;

impl LinearMap<f64> for Reversal {
    fn dim(&self) -> (usize, usize) {
        (3, 3)
    }
    fn apply(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(&[x[2], x[1], x[0]]);
        Ok(())
    }
    fn apply_adjoint(&self, y: &[f64], out: &mut [f64]) -> Result<()> {
        self.apply(y, out)
    }
}

#[track_caller]
fn assert_near(got: Array1<f64>, expected: &Array1<f64>) {
    assert!((&got - expected).abs().sum() < 1e-6, "{got} is not {expected}");
}

#[test]
fn own_types_work_in_rules() -> Result<()> {
    let x = array![-1.0, 0.5, 3.0];
    assert_near(Conjugate::new(PositivePart)?.prox(&x, 2.0)?, &array![0.0, 0.5, 1.0]);
    let shifted = Translate::new(PositivePart, &array![2.5, 0.0, -9.0])?;
    assert_near(Precompose::new(shifted, Reversal)?.prox(&x, 1.0)?, &array![-2.0, 0.0, 2.5]);
    let lowered = Eigenvalues::new(PositivePart)?.prox(&array![[0.0, 3.0], [3.0, 0.0]], 1.0)?;
    assert_near(lowered.into_iter().collect(), &array![-0.5, 2.5, 2.5, -0.5]);
    assert!(matches!(SingularValues::new(PositivePart), Err(Error::Invalid { argument: "f", .. })));
    Ok(())
}

#[test]
fn every_solver_finds_the_same_point() -> Result<()> {
    let a = Dense::new(array![[2.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]].view())?;
    let (f, g, zero) =
        (LeastSquares::new(a, &array![4.0, 0.5, -2.0])?, PositivePart, Zero::default());
    let (x0, options) = (Array1::zeros(3), Options::with_tol(1e-10));
    for solution in [
        proximal_gradient(&f, &g, &x0, &options)?,
        fista(&f, &g, &x0, &options)?,
        panoc(&f, &g, &x0, &options)?,
        admm(&f, &g, &x0, &mut Dual::default(), &options)?,
        davis_yin(&f, &zero, &g, &x0, &mut Dual::default(), &options)?,
        primal_dual(&f, &zero, &g, &Reversal, &x0, &mut Dual::default(), &options)?,
    ] {
        assert!(solution.report.converged());
        assert_near(solution.x, &array![1.75, 0.0, -2.0]);
    }
    Ok(())
}

#[test]
fn differences_give_the_total_variation() -> Result<()> {
    let (x, differences) = (array![1.0, 5.0, 4.0, -2.0], FiniteDifferences::new(&[4])?);
    let (f, g, h) = (Zero::default(), SquaredError::new(&x)?, NormL1::new(1.0)?);
    let split =
        primal_dual(&f, &g, &h, &differences, &x, &mut Dual::default(), &Options::default())?;
    assert_near(split.x, &TotalVariation1D::new(1.0)?.prox(&x, 1.0)?);
    Ok(())
}

#[test]
fn a_sparse_map_checks_its_indices() {
    for (starts, columns) in [(vec![0, 1], vec![2]), (vec![0, 2], vec![0]), (vec![], vec![0])] {
        let refused = Sparse::new(2, starts, columns, vec![1.0]);
        assert!(matches!(refused, Err(Error::Invalid { argument: "A", .. })));
    }
}
