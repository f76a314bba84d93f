import pytest

TRAIN = ("Train", "--dataset", "demo", "--model", "fcnhsmra(neighbors=20)", "--out", "model")


@pytest.fixture(scope="session")
def trained_project(prepare_project):
    return prepare_project("trained", *TRAIN, "--registered-name", "films")
