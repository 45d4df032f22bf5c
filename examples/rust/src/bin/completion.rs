//! Fills the missing cells of a matrix by soft-impute and by hard-impute.

use ndarray::{Array1, Array2};
use proxkit::Result;
use proxkit::prelude::*;
use proxkit_examples::{matrix, rank, relative_error};

fn main() -> Result<()> {
    for (name, rank, error) in fits()? {
        println!("{name}: rank {rank}, error on the missing cells {error:.2e}");
    }
    Ok(())
}

/// Puts the observed cells back and applies the prox, `steps` times for each penalty.
fn by_loop(
    m: &Array2<f64>,
    observed: &Array2<f64>,
    penalties: &[impl Function<f64>],
    steps: usize,
) -> Result<Array2<f64>> {
    let mut z = Array2::zeros(m.dim());
    for g in penalties {
        for _ in 0..steps {
            let filled = observed * m + (1.0 - observed) * &z;
            g.prox_into(&filled, 1.0, &mut z)?;
        }
    }
    Ok(z)
}

/// Solves each problem to convergence, starting from the last one's answer.
fn by_solver(
    m: &Array2<f64>,
    observed: &Array2<f64>,
    penalties: &[impl Function<f64>],
) -> Result<Array2<f64>> {
    let f = SquaredError::masked(m, observed)?;
    penalties
        .iter()
        .try_fold(Array2::zeros(m.dim()), |z, g| Ok(fista(&f, g, &z, &Options::default())?.x))
}

fn fits() -> Result<Vec<(&'static str, usize, f64)>> {
    let m = matrix(include_str!("../../../../tests/worked/completion_M.csv"));
    let observed = matrix(include_str!("../../../../tests/worked/completion_observed.csv"));
    let lams = Array1::geomspace(50.0, 0.01, 30).expect("ends of one sign");
    let soft = lams.into_iter().map(NuclearNorm::new).collect::<Result<Vec<_>>>()?;
    let hard = [IndBallRank::new(3)];

    let fits = [
        ("soft-impute, loop", by_loop(&m, &observed, &soft, 100)?),
        ("soft-impute, fista", by_solver(&m, &observed, &soft)?),
        ("hard-impute, loop", by_loop(&m, &observed, &hard, 300)?),
        ("hard-impute, fista", by_solver(&m, &observed, &hard)?),
    ];
    let missing = 1.0 - &observed;
    let score = |(name, z): (_, Array2<f64>)| {
        Ok((name, rank(z.view())?, relative_error(&(&z * &missing), &(&m * &missing))))
    };
    fits.into_iter().map(score).collect()
}

#[test]
fn gives_the_published_figures() -> Result<()> {
    let fits = fits()?;
    assert!((fits[0].2 - 0.0032).abs() < 5e-5 && (fits[1].2 - 0.00185).abs() < 5e-6, "{fits:?}");
    assert!((fits[2].2 - 1.8e-9).abs() < 5e-11 && fits[3].2 < 1e-8, "{fits:?}");
    assert_eq!((fits[2].1, fits[3].1), (3, 3));
    Ok(())
}
