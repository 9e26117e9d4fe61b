from pyspark import SparkContext, TaskContext


def addresses(resources):
    return [address for resource in resources.values() for address in resource.addresses]


with SparkContext() as spark:
    of_task = spark.parallelize([0], 1).flatMap(lambda _: addresses(TaskContext.get().resources())).collect()
    print(sorted(addresses(spark.resources) + of_task))
