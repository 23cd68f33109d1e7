include: _common_yaml
task: driftbench_detection
dataset_kwargs:
  task: detection
metric_list:
  - {metric: OI_OT_accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_OI_OT_accuracy }
  - {metric: OI_OT_macro_f1, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_OI_OT_macro_f1 }
  - {metric: DI_OT_accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_DI_OT_accuracy }
  - {metric: DI_OT_macro_f1, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_DI_OT_macro_f1 }
  - {metric: OI_DT_accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_OI_DT_accuracy }
  - {metric: OI_DT_macro_f1, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_OI_DT_macro_f1 }
  - {metric: DI_DT_accuracy, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_DI_DT_accuracy }
  - {metric: DI_DT_macro_f1, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_DI_DT_macro_f1 }
  - {metric: R_OI_OT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_R_OI_OT_recall }
  - {metric: R_DI_OT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_R_DI_OT_recall }
  - {metric: R_OI_DT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_R_OI_DT_recall }
  - {metric: R_DI_DT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_R_DI_DT_recall }
  - {metric: F_OI_OT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_F_OI_OT_recall }
  - {metric: F_DI_OT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_F_DI_OT_recall }
  - {metric: F_OI_FT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_F_OI_FT_recall }
  - {metric: F_FI_FT_recall, higher_is_better: true, aggregation: !function driftbench_harness.outside.lm_eval_tasks.of_F_FI_FT_recall }
