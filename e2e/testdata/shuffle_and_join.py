from operator import add

from pyspark.sql import SparkSession

spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
pairs = spark.sparkContext.parallelize(range(1, 10001), 2).map(lambda n: (n % 3, n))
print("RDD", sorted(pairs.reduceByKey(add).collect()))
query = "SELECT sum(a.id * b.id) FROM range(1000) a JOIN range(0, 2000, 2) b ON a.id = b.id"
print("SQL", spark.sql(query).collect()[0][0])
print("SPARK", spark.version)
spark.stop()
