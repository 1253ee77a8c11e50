"""Run R's bridgesampling on given draws."""

import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

METHODS = {"normal": 4000, "warp3": 8000}  # and the evaluations that each makes of 4,000 draws
_PEERS = Path(__file__).resolve().parents[1] / ".peers"

_SCRIPT = """
suppressMessages(library(bridgesampling))
stopifnot(packageVersion("bridgesampling") == "1.2.1")
{fields}
density <- compiler::cmpfun(function(x, data) {{ names(x) <- NULL; {body} }})
size <- c({shape})
draws <- array(readBin("draws.bin", "double", prod(size)), size)
cat(sprintf("%.17g\\n", density(draws[, 1, 1, 1])))
labels <- paste0("x", seq_len(size[1]))
bound <- setNames(rep(Inf, size[1]), labels)
estimate <- function(i, method) {{
  chains <- coda::mcmc.list(lapply(seq_len(size[3]), function(chain)
    coda::mcmc(`colnames<-`(t(draws[, , chain, i]), labels))))
  set.seed(i)
  start <- proc.time()
  fit <- bridge_sampler(chains, log_posterior = density, data = NULL, lb = -bound, ub = bound,
                        method = method, silent = TRUE)
  c(fit$logml, sum((proc.time() - start)[1:2]))
}}
invisible(estimate(1, "warp3"))  # loading and compiling R's code is not timed
for (method in c("normal", "warp3")) for (i in seq_len(size[4]))
  cat(sprintf("%.17g\\n", estimate(i, method)))
"""


def install(folder: str = "r", package: str = "r-bridgesampling=1.2_1", *more: str) -> Path:
    """Install R and the packages from conda-forge, once."""
    rscript = (prefix := _PEERS / folder) / "bin" / "Rscript"
    if not rscript.exists():
        command = ["micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run([*command, package, *more], check=True)
    return rscript


def run(rscript, density, draws):
    """For each method, an array of (log evidence, CPU seconds), one row per set of chains."""
    draws = np.array(draws)
    script = _SCRIPT.format(
        fields="\n".join(f"{name} <- {_literal(value)}" for name, value in asdict(density).items()),
        body=density.r_source,
        shape=", ".join(map(str, draws.shape[::-1])),
    )
    with tempfile.TemporaryDirectory() as folder:
        draws.tofile(Path(folder) / "draws.bin")
        (Path(folder) / "bridge.R").write_text(script)
        output = subprocess.check_output([rscript, "bridge.R"], cwd=folder, text=True)
    first, *results = map(float, output.split())
    np.testing.assert_allclose(first, density.log_density(draws[0, 0, 0]), rtol=1e-9)
    return dict(zip(METHODS, np.reshape(results, (len(METHODS), len(draws), 2)), strict=True))


def _literal(value):
    value = np.asarray(value, dtype=float)
    numbers = "c(" + ",\n".join(map(repr, value.ravel(order="F").tolist())) + ")"
    return f"matrix({numbers}, {len(value)})" if value.ndim == 2 else numbers


_REPLAY = """
suppressMessages(library(bridgesampling))
stopifnot(packageVersion("bridgesampling") == "1.2.1")
size <- c({shape})
draws <- array(readBin("draws.bin", "double", prod(size)), size)
labels <- paste0("x", seq_len(size[1]))
bound <- setNames(rep(Inf, size[1]), labels)
chains <- coda::mcmc.list(lapply(seq_len(size[3]), function(chain)
  coda::mcmc(`colnames<-`(t(draws[, , chain]), labels))))
known <- file.exists("values.bin")
stream <- if (known) file("values.bin", "rb") else file("points.bin", "wb")
density <- function(x, data) {{
  if (!known) {{ writeBin(as.numeric(x), stream); return(0) }}
  pair <- readBin(stream, "double", 2)
  stopifnot(pair[1] == x[1])
  pair[2]
}}
for (method in c("normal", "warp3")) {{
  set.seed({seed})
  fit <- suppressWarnings(bridge_sampler(chains, log_posterior = density, data = NULL,
    lb = -bound, ub = bound, method = method, silent = TRUE, maxiter = if (known) 1000 else 2))
  cat(sprintf("%.17g\\n", fit$logml))
}}
close(stream)
"""


def replay(rscript, log_density, draws, seed):
    """Each method's log evidence, for a density that only Python knows.

    R runs twice from one seed: to say at which points it wants the density, then with the values.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), ", ".join(map(str, draws.shape[::-1]))
        draws.tofile(folder / "draws.bin")
        (folder / "bridge.R").write_text(_REPLAY.format(shape=shape, seed=seed))
        subprocess.check_output([rscript, "bridge.R"], cwd=folder)
        points = np.fromfile(folder / "points.bin").reshape(-1, draws.shape[2])
        np.column_stack([points[:, 0], log_density(points)]).tofile(folder / "values.bin")
        output = subprocess.check_output([rscript, "bridge.R"], cwd=folder, text=True)
    return dict(zip(METHODS, map(float, output.split()), strict=True))
