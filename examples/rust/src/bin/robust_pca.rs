//! Splits a matrix into sparse and low-rank parts: min ½‖M − S − L‖² + λ₁‖S‖₁ + λ₂‖L‖_*.

use ndarray::Array2;
use proxkit::Result;
use proxkit::prelude::*;
use proxkit_examples::{matrix, rank, relative_error};

fn main() -> Result<()> {
    report()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

fn report() -> Result<Vec<String>> {
    let m = matrix(include_str!("../../../../tests/worked/rpca_M.csv"));
    let truth = matrix(include_str!("../../../../tests/worked/rpca_L0.csv"));
    let f = OfSum::new(SquaredError::new(&m)?, 2)?;
    let h = SeparableSum::new((NormL1::new(0.5)?, NuclearNorm::new(2.5)?));
    let zeros = (Array2::<f64>::zeros(m.dim()), Array2::<f64>::zeros(m.dim()));

    // 500 FISTA steps of size ½, written out.
    let (mut x, mut ahead, mut t) = (zeros.clone(), zeros.clone(), 1.0_f64);
    for _ in 0..500 {
        let (gradient, _) = f.gradient(&ahead)?;
        let mut new = (&ahead.0 - 0.5 * &gradient, &ahead.1 - 0.5 * &gradient);
        h.prox_in_place(&mut new, 0.5)?;
        let t_new = (1.0 + (1.0 + 4.0 * t * t).sqrt()) / 2.0;
        let beta = (t - 1.0) / t_new;
        ahead = (&new.0 + beta * (&new.0 - &x.0), &new.1 + beta * (&new.1 - &x.1));
        (x, t) = (new, t_new);
    }

    let solution = fista(&f, &h, &zeros, &Options::default())?;

    let describe = |(name, x): (&str, (Array2<f64>, Array2<f64>))| {
        let (objective, rank) = (f.value(&x)? + h.value(&x)?, rank(x.1.view())?);
        let error = relative_error(&x.1, &truth);
        let outliers = x.0.iter().filter(|&&entry| entry != 0.0).count();
        Ok(format!(
            "{name}: objective {objective:.4}, rank {rank}, error {error:.4}, {outliers} outliers"
        ))
    };
    [("loop", x), ("fista", solution.x)].into_iter().map(describe).collect()
}

#[test]
fn gives_the_published_figures() -> Result<()> {
    let figures = "objective 606.3657, rank 2, error 0.0675, 101 outliers";
    assert_eq!(report()?, [format!("loop: {figures}"), format!("fista: {figures}")]);
    Ok(())
}
