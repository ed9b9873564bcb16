import pytest

from unmask.report.files import atomic_write


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    file = tmp_path / "report.html"
    file.write_text("old")
    with pytest.raises(failure), atomic_write(file) as temporary:
        temporary.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == "old"


def test_a_new_file_has_ordinary_permissions(tmp_path):
    with atomic_write(tmp_path / "new") as temporary:
        temporary.write_text("new")
    (tmp_path / "ordinary").touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    file, link = tmp_path / "private", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and file.read_text() == "new"
    assert file.stat().st_mode & 0o777 == 0o600
