"""Pretrained encoders, on the real models. They need the `encoders` extra and the Hugging Face hub."""

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize

from prompt_opt import explain, explain_file, fit_file, predict_file
from prompt_opt.cli import main
from prompt_opt.datasets.registry import load_dataset
from prompt_opt.features import images, networks, pretrained
from prompt_opt.features.embedding_cache import cached_vectors
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.persistence.model_files import load_model, save_model

MINI = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = {
    "animal": "dog cat horse rabbit sheep tiger goat wolf",
    "fruit": "apple banana cherry mango peach lemon grape plum",
    "vehicle": "truck bus bicycle tractor van scooter tram taxi",
    "furniture": "chair sofa desk wardrobe shelf stool bed cupboard",
}
TABLE = pd.DataFrame(
    [
        (f"{tag[0]}{k}{word}", f"I saw the {word} there", tag)
        for tag in THINGS
        for k, word in enumerate(THINGS[tag].split())
    ],
    columns=["id", "text", "tags"],
)
TRAIN, TEST = TABLE[TABLE.index % 8 < 5], TABLE[TABLE.index % 8 >= 5]


def needs_models(test):
    absent = find_spec("sentence_transformers") is None
    return pytest.mark.encoders(pytest.mark.skipif(absent, reason="needs the encoders extra")(test))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROMPT_OPT_CACHE", str(tmp_path / "cache"))


def test_the_missing_extra_and_the_missing_flag_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="'encoders' extra"):
        TableRanker(encoder="some/model").fit(TABLE, "tags")
    with pytest.raises(ValueError, match="--encoder"):
        TableRanker().fit(pd.DataFrame({"photo": [f"{i}.jpg" for i in range(32)]}), TABLE["tags"])


def test_code_and_pickles_are_refused():
    Path("m").mkdir()
    for name in ("config.json", "pytorch_model.bin"):
        Path("m", name).write_text("{}")
    with pytest.raises(ValueError, match="pickle is never loaded"):
        networks.model_folder("m")
    Path("m/model.safetensors").touch()
    Path("m/modules.json").write_text('[{"path": "", "type": "own_code.Module"}]')
    with pytest.raises(ValueError, match="never run"):
        networks.model_folder("m")


@pytest.mark.parametrize("name", ["eng", "deu", "esp", "chn", "arq"])
def test_auto_tells_english_from_other_languages(shared, name):
    assert pretrained.is_english(pd.Series(load_dataset(f"brighter-{name}").X)) == (name == "eng")


@needs_models
def test_embeddings_are_the_librarys_and_are_computed_once(monkeypatch):
    from sentence_transformers import SentenceTransformer

    encoder = TableEncoder(encoder=MINI, drop="tags").fit(TABLE)
    expected = SentenceTransformer(MINI).encode(TABLE["text"].tolist(), normalize_embeddings=True)
    monkeypatch.setattr(pretrained, "embed_texts", None)
    assert encoder.transform(TABLE).toarray()[:, -384:] == pytest.approx(expected, abs=1e-4)
    assert not encoder.transform(pd.DataFrame({"text": [None]})).nnz


@needs_models
def test_the_end_of_a_long_text_counts():
    start = "The weather was mild. " * 100
    cats, trucks, cat = pretrained.Encoder.named(MINI).of_texts([start + "cats " * 250, start + "trucks " * 250, "cat"])
    assert cats @ cat > trucks @ cat + 0.1


@needs_models
def test_unseen_words_and_new_tags_are_ranked_by_meaning():
    model = TableRanker(encoder=MINI).fit(TRAIN[TRAIN["tags"] != "furniture"], "tags")
    assert model.converged_
    assert model.best_params_["offset_scale"] >= 0
    forced = TableRanker(PROMPTCV([1], offset_scales=[4]), encoder=MINI).fit(
        TRAIN[TRAIN["tags"] != "furniture"], "tags"
    )
    loaded = load_model(save_model(forced.add_tags(["furniture"]), "m"))
    assert (loaded.top_tags(TEST, 1)["tag"] == TEST["tags"]).mean() > 0.8
    line = explain(loaded, TEST[:1], ["animal"], training=TRAIN).iloc[0]
    assert line["feature"] == "text: embedding"
    assert line["effect"] > 0
    assert line["similar"].startswith("a")


@needs_models
def test_names_that_mislead_get_no_strength():
    swapped = TABLE["tags"].map(dict(zip(THINGS, [*list(THINGS)[1:], "animal"], strict=True)))
    assert TableRanker(encoder=MINI).fit(TABLE, swapped).best_params_["offset_scale"] == 0


@needs_models
def test_a_changed_or_unknown_encoder_is_refused():
    from safetensors.numpy import load_file, save_file

    shutil.copytree(networks.model_folder(MINI), "own")
    save_model(TableRanker(PROMPT(), encoder="own").fit(TABLE, "tags"), "m")
    save_file(
        {name: values[::-1].copy() for name, values in load_file("own/model.safetensors").items() if "ids" not in name},
        "new",
    )
    os.replace("new", "own/model.safetensors")
    networks.text_network.cache_clear()
    with pytest.raises(ValueError, match="no longer gives the vectors"):
        load_model("m")
    with pytest.raises(OSError, match="Check its name.*no network"):
        TableRanker(encoder="not a name").fit(TABLE, "tags")


@needs_models
def test_the_commands_take_an_encoder(capsys):
    TABLE.to_csv("t.csv", index=False)
    Path("about.csv").write_text("tag,description\nanimal,a living creature\n")
    for line in (
        f"fit t.csv --encoder {MINI} --descriptions about.csv --out m",
        "evaluate m t.csv",
        "explain m t.csv --training t.csv",
        f"compare t.csv --encoder {MINI} --methods BSVM --splits 1 --jobs 1",
    ):
        assert main(line.split()) == 0
    assert "most similar training rows: a0dog" in capsys.readouterr().out
    assert pd.read_csv("comparison/runs.csv")["one_error"][0] < 0.3  # no word of a test row is in training


@needs_models
def test_fine_tuning_ends_in_a_certified_head_and_is_saved():
    model = TableRanker(encoder=MINI, fine_tune=True).fit(TABLE, "tags")
    frozen = TableEncoder(encoder=MINI, drop="tags").fit_transform(TABLE)
    assert model.converged_
    assert abs(model.encoder_.transform(TABLE) - frozen).max() > 0.01
    expected = model.predict_proba(TEST)
    save_model(model, "m")
    shutil.rmtree("cache")
    networks.text_network.cache_clear()
    pd.testing.assert_frame_equal(load_model("m").predict_proba(TEST), expected, atol=1e-3)


@needs_models
def test_pictures_are_found_beside_their_table():
    from PIL import Image, ImageDraw

    Path("set").mkdir()
    rows = [(f"{i}.png", ["circle", "square"][i % 2]) for i in range(10)]
    for i, (name, shape) in enumerate(rows):
        picture = Image.new("RGB", (96, 96), "white")
        draw = ImageDraw.Draw(picture)
        (draw.ellipse if shape == "circle" else draw.rectangle)((5 + i, 9, 60 + 2 * i, 64 + i), (25 * i, 0, 99))
        picture.save(f"set/{name}")
    for name, part in {"train": rows[:6], "test": rows[6:]}.items():
        pd.DataFrame(part, columns=["photo", "tags"]).to_csv(f"set/{name}.csv", index=False)
    fit_file("set/train.csv", TableRanker(PROMPT(10), encoder="auto"), "m")
    assert predict_file("m", "set/test.csv", top=1)["tag_1"].tolist() == ["circle", "square"] * 2
    assert predict_file("m", "set/test.csv")["photo"].tolist() == ["6.png", "7.png", "8.png", "9.png"]
    assert explain_file("m", "set/test.csv")["feature"][0] == "photo: embedding"
    Path("set/8.png").write_bytes(b"not a picture")
    with pytest.raises(ValueError, match="line 4, column 'photo'.*8.png cannot be read"):
        predict_file("m", "set/test.csv")
    Path("set/7.png").unlink()
    with pytest.raises(ValueError, match="line 3, column 'photo'.*7.png is missing"):
        predict_file("m", "set/test.csv")


def photographs():
    from PIL import Image
    from sklearn.datasets import load_sample_image

    return [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]


def embedded(name, pictures):
    encoder = pretrained.Encoder.named(name)
    return images.embed_images(images.image_network(encoder.folder, encoder.revision), pictures)


@needs_models
def test_the_sides_of_a_wide_photograph_count():
    wide, other = (each.resize((1280, 480)) for each in photographs())
    changed = wide.copy()
    changed.paste(other.resize((300, 480)), (0, 0))
    first, second = embedded(pretrained.PICTURES, [wide, changed])
    assert first @ second < 0.99  # a crop would give exactly 1


def small_image_model(kind):
    """A model with random weights, in the folder `own`."""
    import transformers

    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(text_config=small, vision_config=small))
    else:
        model = transformers.SwinModel(transformers.SwinConfig(embed_dim=12, depths=[1, 1], num_heads=[1, 1]))
    model.save_pretrained("own")
    processor = transformers.AutoImageProcessor.from_pretrained(networks.model_folder(pretrained.PICTURES))
    processor.save_pretrained("own")
    return model.eval(), processor


@needs_models
@pytest.mark.parametrize("kind", ["swin", "clip"])
def test_an_image_model_is_read_by_its_own_pooling(kind):
    model, processor = small_image_model(kind)
    pictures = [each.resize((224, 224)) for each in photographs()]
    pixels = processor(images=pictures, do_resize=False, return_tensors="pt")["pixel_values"]
    expected = getattr(model, "get_image_features", model)(pixel_values=pixels).pooler_output.detach().numpy()
    assert embedded("own", pictures) == pytest.approx(normalize(expected), abs=1e-4)


def test_a_model_of_another_library_is_refused():
    Path("m").mkdir()
    Path("m/config.json").write_text('{"architecture": "resnet18"}')
    Path("m/model.safetensors").touch()
    with pytest.raises(ValueError, match="no model of the transformers library"):
        networks.model_folder("m")


def prompted_model():
    from sentence_transformers import SentenceTransformer

    prompt = "Represent this message so that it can be sorted into the topics that it is about, best first: "
    SentenceTransformer(MINI, prompts={"sort": prompt}, default_prompt_name="sort").save("prompted")
    return prompt


@needs_models
def test_chunks_leave_room_for_a_default_prompt():
    prompted_model()
    texts = ["word " * 240 + end for end in ("refund invoice payment", "crash password login")]
    first, second = pretrained.Encoder.named("prompted").of_texts(texts)
    assert first @ second < 0.999


@needs_models
def test_fine_tuning_uses_the_default_prompt(monkeypatch):
    from sentence_transformers import SentenceTransformer

    prompt, preprocess, seen = prompted_model(), SentenceTransformer.preprocess, set()

    def watched(self, inputs, prompt=None, **options):
        seen.add((self.training, prompt))
        return preprocess(self, inputs, prompt=prompt, **options)

    monkeypatch.setattr(SentenceTransformer, "preprocess", watched)
    TableRanker(PROMPTCV([1]), encoder="prompted", fine_tune=True).fit(TABLE, "tags")
    assert seen == {(True, prompt), (False, prompt)}


@needs_models
def test_a_half_precision_checkpoint_is_fine_tuned():
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(MINI).half().save("half")
    assert TableRanker(PROMPTCV([1]), encoder="half", fine_tune=True).fit(TABLE, "tags").converged_


@needs_models
def test_a_tokenizer_in_python_cuts_a_long_text():
    Path("slow").mkdir()
    for name in ("config.json", "model.safetensors", "vocab.txt"):
        shutil.copy(networks.model_folder(MINI) / name, "slow")
    settings = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "basic", "model_max_length": 64}
    Path("slow/tokenizer_config.json").write_text(json.dumps(settings))
    first, second = pretrained.Encoder.named("slow").of_texts(["word " * 99 + end * 20 for end in ("cat ", "bus ")])
    assert first @ second < 0.99


@needs_models
def test_an_encoders_folder_may_move():
    shutil.copytree(networks.model_folder(MINI), "old/encoder")
    model = TableRanker(PROMPT(), encoder="old/encoder").fit(TABLE, "tags")
    expected = model.decision_function(TEST)
    save_model(model, "old/m")
    Path("old").rename("new")
    pd.testing.assert_frame_equal(load_model("new/m").decision_function(TEST), expected)
    Path("new/encoder").rename("elsewhere")
    with pytest.raises(FileNotFoundError, match="--encoder"):
        load_model("new/m")
    pd.testing.assert_frame_equal(load_model("new/m", encoder="elsewhere").decision_function(TEST), expected)


@needs_models
def test_new_tags_leave_the_old_ones_scores():
    learner = PROMPTCV([1], metric="ndcg", offset_scales=[4])
    model = TableRanker(learner, encoder=MINI).fit(TRAIN[TRAIN["tags"] != "furniture"], "tags")
    expected = model.decision_function(TEST)
    found = model.add_tags(["furniture"]).decision_function(TEST)
    pd.testing.assert_frame_equal(found[expected.columns], expected)


@pytest.mark.parametrize("place", [0, 4096, 40960, 50000])
def test_a_damaged_cache_is_computed_again(place):
    expected = np.arange(500.0)[:, None] + np.arange(384)

    def vectors():
        contents = [k.to_bytes(32) for k in range(500)]
        return cached_vectors("m", contents, lambda places: iter([(places, expected[places])]))

    vectors()
    with open("cache/embeddings/m.sqlite", "r+b") as file:
        file.seek(place)
        file.write(bytes(4096 if place % 4096 == 0 else 16))
    assert (vectors() == expected).all()
