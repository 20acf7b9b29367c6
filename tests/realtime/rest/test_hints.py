import soundfile

from tests.doubles.stages import ToneAsr, tones


def test_languages_and_keywords_reach_the_recognizer(serve, tmp_path):
    checked = []
    recognizer = ToneAsr(delay_s=0)
    recognizer.check = checked.append
    soundfile.write(tmp_path / "a.wav", tones("hello"), 16_000)
    fields = {"languages[]": ["es", "en"], "keywords[]": ["Xarelto", "Nguyen"], "prompt": "Drugs."}
    files = {"file": (tmp_path / "a.wav").read_bytes()}
    answer = serve(None, recognizer).http.post("/audio/transcriptions", data=fields, files=files)
    assert answer.status_code == 200
    assert checked[0].possible_languages == ("es", "en")
    assert checked[0].context() == "Drugs.\nXarelto, Nguyen"
