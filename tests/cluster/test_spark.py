"""A Spark job whose shuffle crosses between two workers."""

import pytest

from tests.cluster.clusters import Cluster, start_site
from tests.support.commands import vacuum

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.timeout(900)]

JOB = """
import os, time, pyspark

context = pyspark.SparkContext(appName="count")
while context._jsc.sc().getExecutorMemoryStatus().size() < 3:  # The driver is one.
    time.sleep(1)

def where(number):
    time.sleep(0.1)
    return number % 2, ({os.getcwd()}, number)

parts = context.parallelize(range(100), 20).map(where)
sums = dict(parts.reduceByKey(lambda a, b: (a[0] | b[0], a[1] + b[1]), 4).collect())
print("result", sums[0][1], sums[1][1], len(sums[0][0] | sums[1][0]))
"""


@pytest.fixture(scope="module")
def cluster(start_pool):
    pool = start_site(start_pool)
    cluster = Cluster(pool, "spark", middleware="spark", size=2, channel="/opt/conda-channel/slow")
    cluster.create()
    yield cluster
    vacuum("cluster", "delete", "spark")


def test_a_job_completes_on_both_workers(cluster):
    result = cluster.shell("cat >job.py; timeout 400 spark-submit job.py", input=JOB)
    assert "result 2450 2500 2" in result.stdout.splitlines()


def test_a_driver_without_the_secret_is_refused(cluster):
    script = "timeout 200 spark-submit --conf spark.authenticate.secret=guess job.py 2>&1"
    result = cluster.shell(script, check=False)
    assert result.returncode
    assert "Failed to connect to master" in result.stdout
