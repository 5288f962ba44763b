"""A small SavedModel whose graph, asset and weight can each be told from another's."""

import pytfc
from pytfc import ops

GRAPH = """meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "graph" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
           attr { key: "value" value { tensor { dtype: DT_INT32 int_val: NUMBER } } } }
    node { name: "w" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } }
           attr { key: "shape" value { shape {} } } }
    node { name: "weight" op: "Identity" input: "w"
           attr { key: "T" value { type: DT_INT32 } } }
    node { name: "asset" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "text" op: "ReadFile" input: "asset" }
    node { name: "words" op: "VariableV2" attr { key: "dtype" value { type: DT_STRING } }
           attr { key: "shape" value { shape {} } } }
    node { name: "init" op: "Assign" input: ["words", "text"]
           attr { key: "T" value { type: DT_STRING } } }
    node { name: "read_words" op: "Identity" input: "words"
           attr { key: "T" value { type: DT_STRING } } }
    node { name: "prefix" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "names" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
           attr { key: "value" value {
             tensor { dtype: DT_STRING tensor_shape { dim { size: 1 } } string_val: "w" } } } }
    node { name: "slices" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
           attr { key: "value" value {
             tensor { dtype: DT_STRING tensor_shape { dim { size: 1 } } string_val: "" } } } }
    node { name: "save" op: "SaveV2" input: ["prefix", "names", "slices", "w"]
           attr { key: "dtypes" value { list { type: DT_INT32 } } } }
    node { name: "saved" op: "Identity" input: ["prefix", "^save"]
           attr { key: "T" value { type: DT_STRING } } }
    node { name: "stored" op: "RestoreV2" input: ["prefix", "names", "slices"]
           attr { key: "dtypes" value { list { type: DT_INT32 } } } }
    node { name: "restore" op: "Assign" input: ["w", "stored"]
           attr { key: "T" value { type: DT_INT32 } } }
  }
  saver_def { filename_tensor_name: "prefix:0" save_tensor_name: "saved:0" restore_op_name: "restore" }
  asset_file_def { tensor_info { name: "asset:0" } filename: "words.txt" }
  signature_def { key: "__saved_model_init_op" value {
    outputs { key: "__saved_model_init_op" value { name: "init" } } } }
  signature_def { key: "serving_default" value {
    outputs { key: "graph" value { name: "graph:0" dtype: DT_INT32 } }
    outputs { key: "weight" value { name: "weight:0" dtype: DT_INT32 } }
    outputs { key: "words" value { name: "read_words:0" dtype: DT_STRING } } } }
}"""


def write_model(folder, graph, weight):
    (folder / "assets").mkdir(parents=True)
    (folder / "assets/words.txt").write_text(str(graph))
    (folder / "saved_model.pbtxt").write_text(GRAPH.replace("NUMBER", str(graph)))
    ops.SaveV2(str(folder / "variables/variables"), ["w"], [""], [weight])
    return folder


def identify(folder):
    """The numbers of the model's graph and of its weight. Its asset must be that graph's."""
    with pytfc.load(folder) as model:
        found = model()
    assert int(found["words"].item()) == found["graph"]
    return found["graph"].item(), found["weight"].item()


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
