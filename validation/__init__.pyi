# The public names. __init__.py reads this list, and imports each on first use.

from validation.backends.evidence import estimate_evidence as estimate_evidence
from validation.backends.numpyro.model import NumPyroModel as NumPyroModel
from validation.calibration.api import calibrate as calibrate
from validation.calibration.api import calibrate_bayes_factors as calibrate_bayes_factors
from validation.calibration.result import Calibration as Calibration
from validation.checks.diagnose.diagnosis import Diagnosis as Diagnosis
from validation.checks.diagnose.diagnosis import diagnose as diagnose
from validation.checks.diff.difference import Difference as Difference
from validation.checks.diff.difference import diff_models as diff_models
from validation.checks.validate.crosscheck import crosscheck as crosscheck
from validation.checks.validate.targets import Target as Target
from validation.compare.code import compare_models as compare_models
from validation.compare.comparison import Comparison as Comparison
from validation.compare.sensitivity import Sensitivity as Sensitivity
from validation.compare.sensitivity import prior_sensitivity as prior_sensitivity
from validation.core.errors import InputError as InputError
from validation.evidence.estimator import bridge_sample as bridge_sample
from validation.evidence.odds import bayes_factor as bayes_factor
from validation.evidence.odds import model_probabilities as model_probabilities
from validation.evidence.result import Evidence as Evidence
from validation.fit.audit.prior import audit_prior as audit_prior
from validation.fit.own_slopes import own_slopes as own_slopes
from validation.fit.result import Result as Result
