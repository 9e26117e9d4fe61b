"""Runs one SparkSubmitOperator, on the connection in AIRFLOW_CONN_SPARK_DEFAULT."""

import sys

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

name, jar, *arguments = sys.argv[1:]
SparkSubmitOperator(
    task_id=name, name=name, application=jar, java_class="Jobs", application_args=arguments, total_executor_cores=1
).execute({})
print("THE TASK SUCCEEDED")
