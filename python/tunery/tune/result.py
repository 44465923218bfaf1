"""The keys that Tunery fills into every result, and those that it reads from one."""

DONE = "done"
SHOULD_CHECKPOINT = "should_checkpoint"
CHECKPOINT_DIR_NAME = "checkpoint_dir_name"
TRAINING_ITERATION = "training_iteration"
TIME_THIS_ITER_S = "time_this_iter_s"
TIME_TOTAL_S = "time_total_s"
TIMESTAMP = "timestamp"
TIMESTEPS_THIS_ITER = "timesteps_this_iter"
TIMESTEPS_TOTAL = "timesteps_total"
EPISODES_THIS_ITER = "episodes_this_iter"
EPISODES_TOTAL = "episodes_total"
TRIAL_ID = "trial_id"
EXPERIMENT_TAG = "experiment_tag"
HOSTNAME = "hostname"
NODE_IP = "node_ip"
PID = "pid"

#: Where a bare number goes, and the metric that is tuned when only a mode is given.
DEFAULT_METRIC = "_metric"
#: Ray Tune's end marker. No result of Tunery's has it.
RESULT_DUPLICATE = "__duplicate__"

MEAN_ACCURACY = "mean_accuracy"
MEAN_LOSS = "mean_loss"
EPISODE_REWARD_MEAN = "episode_reward_mean"

CONFIG_PREFIX = "config"

DEFAULT_RESULT_KEYS = (
    TRAINING_ITERATION,
    TIME_TOTAL_S,
    TIMESTEPS_TOTAL,
    MEAN_ACCURACY,
    MEAN_LOSS,
)

AUTO_RESULT_KEYS = (
    TRAINING_ITERATION,
    TIME_TOTAL_S,
    EPISODES_TOTAL,
    TIMESTEPS_TOTAL,
    NODE_IP,
    HOSTNAME,
    PID,
    TIME_THIS_ITER_S,
    TIMESTAMP,
    TRIAL_ID,
    EXPERIMENT_TAG,
    DONE,
    SHOULD_CHECKPOINT,
    CHECKPOINT_DIR_NAME,
    CONFIG_PREFIX,
    "date",
    "time_since_restore",
    "timesteps_since_restore",
    "iterations_since_restore",
)

EXPR_PARAM_FILE = "params.json"
EXPR_PARAM_PICKLE_FILE = "params.pkl"
EXPR_PROGRESS_FILE = "progress.csv"
EXPR_RESULT_FILE = "result.json"
EXPR_ERROR_FILE = "error.txt"
EXPR_ERROR_PICKLE_FILE = "error.pkl"
