"""Named sets of benchmarks, for `--subset`."""

from benchmarks.learners import LEARNERS

# Compiling takes most of the time, so beyond the learners these share as few kernels as will cover the paths.
MAIN = (
    "checkpoints.Checkpoint.time_load('OnlineModel with waiting events')",
    "checkpoints.Checkpoint.time_save('OnlineModel with waiting events')",
    "command_line.Command.time_command('predict')",
    "command_line.Command.time_command('run')",
    "command_line.Command.time_command('score by segment')",
    "command_line.Command.track_kept_memory('run')",
    "command_line.Command.track_peak_memory('run')",
    "estimators.Estimators.time_update_many('BlendedOeuvre')",
    "estimators.Estimators.time_update_many('Oeuvre')",
    "evaluation.Anchors.time_evaluate('BlendedOeuvre', 'dense')",
    "formats.Formats.time_evaluate('CSR, 2**14 wide')",
    "formats.Formats.time_evaluate('pandas')",
    "formats.Formats.track_peak_memory('pandas')",
    "formats.SmallBatches.time_batches_of_16_rows('the default model')",
    "learners.DefaultModel.time_evaluate(32, 'logistic')",
    *(f"learners.Learners.time_evaluate({name!r})" for name in LEARNERS),
    "learners.Learners.track_mean_loss('OGD')",
    "learners.Learners.track_peak_memory('OGD')",
    "metrics.Compare.time_compare",
    "metrics.Metric.time_update_many('auc')",
    "metrics.Metric.track_interval_width('log_loss')",
    "model.Clicks.time_learn_many",  # the table with IDs
    "model.Clicks.track_mean_loss",
    "model.Events.time_serve('dict')",
    "model.Events.track_kept_memory('dict')",
    "model.LateLabels.time_serve('100 events later')",
    "model.Quality.track_mean_loss",
    "model.Tables.time_learn_many('pandas')",
    "model.Tables.track_peak_memory('pandas')",
    "monitoring.Monitor.time_update_many('rise')",
    "studies.Streams.time_study('regression')",
)

SUBSETS = {"main": MAIN}
