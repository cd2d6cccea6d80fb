import json

from roadvggt.cli.main import main


def test_eval_gives_the_papers_ablation(short_log, tmp_path, capsys):
    main(["eval", "--log", str(short_log), "--out", str(tmp_path), "--ablation"])
    rows = json.loads((tmp_path / "eval.json").read_text())
    assert list(rows) == ["dense", "0.02 m", "0.05 m", "0.10 m", "0.20 m", "no junction", "no class, no junction", "3D"]
    assert len(list(tmp_path.glob("*.png"))) == len(rows)

    fine = rows["0.05 m"]
    coarse = rows["0.20 m"]
    keys = "render_s coverage psnr ssim lpips raster_psnr miou z_rmse_cm gaussians storage_mb time_s"
    assert list(fine) == keys.split()
    assert fine["psnr"] > coarse["psnr"] > 20
    assert fine["lpips"] < coarse["lpips"]
    assert fine["miou"] > coarse["miou"]
    assert fine["z_rmse_cm"] < 3
    assert rows["dense"]["storage_mb"] > fine["storage_mb"] > coarse["storage_mb"]
    assert rows["3D"]["psnr"] != fine["psnr"]
    assert f"| 0.05 m | {fine['psnr']:.2f} |" in capsys.readouterr().out
