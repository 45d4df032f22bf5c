# Usage: Rscript soft_impute.R FOLDER LAMBDA RANK THRESH. Reads FOLDER/x.mtx, writes the factors
# beside it, and prints the seconds that the fit alone took.
suppressMessages(library(softImpute))
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.numeric(arguments[-1])
x <- as(as(Matrix::readMM(file.path(arguments[1], "x.mtx")), "CsparseMatrix"), "Incomplete")
set.seed(0)
seconds <- system.time(
  fit <- softImpute(x, lambda = numbers[1], rank.max = numbers[2], thresh = numbers[3], maxit = 1000)
)[["elapsed"]]
writeBin(c(fit$u %*% diag(fit$d)), file.path(arguments[1], "left"))
writeBin(c(fit$v), file.path(arguments[1], "right"))
cat(seconds)
