include: _common_yaml
task: driftbench_contamination
dataset_kwargs:
  task: contamination
metric_list:
  - {metric: accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_accuracy }
  - {metric: macro_f1, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_macro_f1 }
  - {metric: clean_accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_clean_accuracy }
  - {metric: accuracy_drop, higher_is_better: false, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_accuracy_drop }
  - {metric: flip_rate, higher_is_better: false, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_flip_rate }
