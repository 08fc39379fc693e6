"""The settings that a run's key is a digest of.

A setting counts only when it is not at its default, so a new one changes no stored key. The names
here are the exception: version 0.1.0 put them into every key, and a digest cannot be taken apart.
Never add to them.
"""

from typing import Any

from endolens.training.recipe import UNLEARNED, Recipe

_TOP = """name size start_size epochs patience batch_size normal_repeats frozen box_head_only
    val_share sensitivity seed precision"""
_TABLES = {
    "optimiser": """kind rate encoder_scale finetune_scale weight_decay schedule warmup final_rate
        clip_norm""",
    "loss": """kind final_weight side_weight stack_sides presence_weight label_smoothing box_weight
        box_beta evidence_weight""",
    "augment": """flip vertical_flip centre_crop elastic noise permute_channels padding affine zoom
        lesion_free_crop lesion_crop paste stain erase light colour blur glare combing fringes
        hide_border border overlays""",
}
_NETWORKS = {
    "ddpvt": """encoder weights width mfa mfa_attention reverse_attention cnn_decoder mlp_decoder
        learned_fusion""",
    "dudem": """encoder weights width box_width capsule_types primary_dim class_dim routing_rounds
        alpha dropout capsules shallow_stem fusion pooling head_layers""",
    **dict.fromkeys(("unet", "doubleunet", "pranet", "polyp-pvt"), "encoder weights"),
    **dict.fromkeys(("classifier", "faster-rcnn"), "encoder weights box_width"),
}


def keyed_settings(recipe: Recipe) -> dict[str, Any]:
    unused = {*UNLEARNED, "distil"}  # a study has no teacher
    settings = recipe.model_dump(mode="json", exclude=unused, exclude_defaults=True)
    whole = recipe.model_dump(mode="json")
    settings |= {name: whole[name] for name in _TOP.split()}
    network = f"architecture {_NETWORKS.get(recipe.network.architecture, '')}"
    for table, names in (_TABLES | {"network": network}).items():
        settings.setdefault(table, {}).update({name: whole[table][name] for name in names.split()})
    return settings
