"""torch's operations by name, grouped by the rule that they get. An in-place form has its plain form's rule."""

from unmask.methods.lrp.custom_gradients import Role
from unmask.methods.operation_hooks import names

#: They rearrange numbers, and change none.
MOVING = names(
    """__get__ __getitem__ view view_as reshape reshape_as flatten unflatten squeeze unsqueeze permute transpose t
    movedim swapaxes contiguous clone to type type_as float double half bfloat16 expand expand_as repeat tile
    repeat_interleave split chunk unbind narrow select index_select gather flip roll unfold pad cat concat stack
    dropout dropout1d dropout2d dropout3d alpha_dropout pixel_shuffle pixel_unshuffle"""
)
#: Their own gradient is the rule: they are linear, or pick a winner.
PLAIN = names(
    """__setitem__ copy neg sum mean cumsum masked_fill where tril triu index_add index_put index_copy scatter
    scatter_add scatter_reduce masked_scatter fill zero interpolate avg_pool1d avg_pool2d avg_pool3d
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d max_pool1d max_pool2d max_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d _pack_padded_sequence _pad_packed_sequence requires_grad log_softmax"""
)
RECTIFIERS = names("relu leaky_relu prelu rrelu")
ACTIVATIONS = {
    **dict.fromkeys(
        names("gelu silu mish elu selu celu softplus hardswish relu6 hardtanh logsigmoid log_sigmoid square sqrt"),
        Role.ACTIVATED,
    ),
    **dict.fromkeys(names("tanh erf softsign"), Role.BOUNDED),
    **dict.fromkeys(names("sigmoid hardsigmoid expit special_expit"), Role.GATE),
}
#: Activations as long as only their first argument depends on the input.
WITH_CONSTANTS = names("clamp clip clamp_min clamp_max")
NORMS = names("layer_norm rms_norm group_norm instance_norm batch_norm normalize local_response_norm")
#: Without a rule of their own, but in a product they only scale the other factor.
SCALING = names("rsqrt reciprocal exp __rdiv__ __rtruediv__ div true_divide pow")
SUMS = names("add sub rsub __radd__ __rsub__")
#: For each, how many leading arguments are added and not multiplied.
PRODUCTS = {
    **dict.fromkeys(names("mul multiply __rmul__ matmul __rmatmul__ mm bmm mv dot einsum tensordot outer"), 0),
    **dict.fromkeys(names("addmm baddbmm addcmul"), 1),
    **dict.fromkeys(names("linear bilinear conv1d conv2d conv3d"), 0),
}
_USUAL = ((0, "input"), (1, "weight"), (2, "bias"))
#: The place and name of a layer's input, weights and bias among its arguments.
LAYERS = {
    **dict.fromkeys(names("linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"), _USUAL),
    "addmm": ((1, "mat1"), (2, "mat2"), (0, "input")),
    "matmul": ((0, "input"), (1, "other"), None),
    "mm": ((0, "input"), (1, "mat2"), None),
}
RECURRENT = names("lstm gru rnn_tanh rnn_relu")
#: Written in Python from other operations, which get their own rules.
COMPOSITE = names("multi_head_attention_forward")
