import cluster
import pytest


@pytest.fixture(scope="session")
def images():
    cluster.build_images()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        print(f"\n{item.name}: {report.longreprtext[-3000:]}", flush=True)  # the whole run takes many minutes
    if report.failed and report.when == "call" and "node" in item.fixturenames:
        print(cluster.logs(), flush=True)
