"""The names that the viewer suggests."""

from roadvggt_view.file_names import last_used_path, unused_path


def test_names_are_numbered_from_the_second_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert last_used_path("street", ".mp4") is None
    for name in ("street.mp4", "street-2.mp4", "street-3.mp4"):
        assert unused_path("street", ".mp4") == tmp_path / name
        (tmp_path / name).touch()
        assert last_used_path("street", ".mp4") == tmp_path / name


def test_any_title_gives_a_plain_name_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert unused_path("../my drive/7", "-map") == tmp_path / "my-drive-7-map"
    assert unused_path("..", "-map") == tmp_path / "road-map"
