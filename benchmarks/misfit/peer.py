"""Run R's DHARMa on tables, and take the least p-value of its tests."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.evidence.peer import install

_SCRIPT = """
suppressMessages(library(DHARMa))
tables <- read.csv("tables.csv")
enough <- as.numeric(commandArgs(TRUE))
p <- function(test) suppressWarnings(suppressMessages(test$p.value))
for (d in split(tables, tables$table)) {
  family <- d$family[1]
  fit <- switch(family, gaussian = lm(y ~ x, d), poisson = glm(y ~ x, poisson, d),
                binomial = glm(cbind(y, 10 - y) ~ x, binomial, d))
  r <- simulateResiduals(fit, n = 1000, seed = d$table[1])
  # What recalculateResiduals(r, group = g) holds, a hundred times faster.
  by_group <- lapply(r[c("simulatedResponse", "observedResponse", "fittedPredictedResponse")],
                     function(values) drop(rowsum(values, d$g)))
  groups <- modifyList(r, c(by_group, nObs = length(unique(d$g))))
  invisible(capture.output({
    found <- c(
      p(testUniformity(r, plot = FALSE)), p(testDispersion(r, plot = FALSE)),
      p(testOutliers(r, type = "binomial", plot = FALSE)),
      if (family == "gaussian") 1 else p(testZeroInflation(r, plot = FALSE)),
      p(testTemporalAutocorrelation(r, time = seq_len(nrow(d)), plot = FALSE)),
      p(testDispersion(groups, plot = FALSE)))
    if (min(found, na.rm = TRUE) > enough) found <- c(found, p(testQuantiles(r, plot = FALSE)))
  }))
  cat(min(found, na.rm = TRUE), "\\n")
}
"""


def least_p_values(tables, enough):
    """For each (family, x, g, y). The slow test of quantiles runs if no p is below `enough`."""
    rscript = install("dharma", "r-dharma=0.4.7")
    frames = (
        pd.DataFrame({"table": k, "family": family, "x": x, "g": g, "y": y})
        for k, (family, x, g, y) in enumerate(tables)
    )
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(frames).to_csv(Path(folder, "tables.csv"), index=False)
        Path(folder, "run.R").write_text(_SCRIPT)
        done = subprocess.run(
            [rscript, "run.R", str(enough)], cwd=folder, check=True, stdout=subprocess.PIPE
        )
    return np.array(done.stdout.split(), float)
