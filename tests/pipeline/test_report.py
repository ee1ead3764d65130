import pytest
from commands import summary_of
from media import program, read_table, write_table
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from livlr.pipeline.store.files import read_json
from livlr.pipeline.training.card import Card

HOSTILE = "=1+1 <script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"


def test_tensorboard_reads_the_history(finished):
    events = EventAccumulator(str(finished.out / "tensorboard")).Reload()
    history = Card.read(finished.out).history
    assert [event.value for event in events.Scalars("loss/train")] == pytest.approx([epoch.loss for epoch in history])


def test_examples_weigh_the_part_that_holds_the_answer(finished):
    examples = [own for own in read_json(next(finished.store.glob("evaluate/*/examples.json"))) if own["correct"]]
    assert len(examples) >= 10 and all(len(example["frames"]) == 2 for example in examples)
    for example in examples:
        weightiest = max(example["streams"], key=example["streams"].get)
        assert weightiest in (("image", "object") if example["type"] == "colour" else ("sentence", "role"))
        assert example["type"] == "colour" or example["sentences"][0]["text"] == f"a {example['answer']} runs"


@pytest.mark.slow
def test_the_report_in_a_browser(project):
    from playwright.sync_api import sync_playwright

    rows = read_table(project.data / "questions.csv")
    extra = [rows[0] | dict.fromkeys(("question", "answer", "type"), HOSTILE), rows[0] | {"video": HOSTILE}]
    write_table(project.data / "questions.csv", rows + extra)
    project.run()
    quiet = [
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=program("chromium"), args=quiet).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
        page.goto((project.out / "report.html").as_uri())
        assert page.inner_text("#test .score") == f"{summary_of(project.out)['metrics']['test']['accuracy']:.1%}"
        assert all(HOSTILE in page.inner_text(part) for part in ("#failures", "#confusions", "#test"))
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        everything = page.locator("article:visible").count()
        page.select_option("[name=verdict]", "wrong")
        assert 0 < page.locator("article:visible").count() < everything
        page.fill("[name=words]", "<script>")
        assert page.locator("article:visible h3").all_inner_texts() == [HOSTILE]
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.title() == "LiVLR on data" and trouble == []
