"""The built-in ops, by group. docs/extending.md lists the placeholders."""

TABLE = {
    "reshape": """
        {x}.view({reshape})
        {x}.view({reshape})
        {x}.view(-1)
        {x}.reshape({reshape})
        {x}.view_as({tensor:*})
        {x}.flatten({dim}, {one:-1|0|1})
        {x}.unflatten({dim}, {factors})
        {x}.ravel()
    """,
    "view": """
        {x}.view({dtype})
        {x}.permute({permutation})
        {x}.transpose({dim}, {other_dim})
        {x}.movedim({dim}, {other_dim})
        {x}.t()
        {x:...,m,n}.mT
        {x}.squeeze()
        {x}.squeeze({dim})
        {x}.squeeze({dims})
        {x}.unsqueeze({new_dim})
        {x}.expand({expansion})
        {x}.broadcast_to({expansion})
        {x}.expand_as({tensor:b,*})
        {x}.diagonal({int:-2,2}, {dim}, {other_dim})
        {x}.unfold({dim}, {length}, {int:1,3})
        {x}.as_strided([{length}], [{int:0,2}], {one:None|0|1|3})
        {x}.detach()
        {x}.conj()
        {x}.real
        torch.view_as_real({x})
        torch.view_as_complex({float:...,2})
        torch.atleast_2d({x})
        torch.atleast_3d({x})
    """,
    "copy": """
        {x}.contiguous(memory_format={format})
        {x}.clone(memory_format={format})
        {x}.clone()
        {x}.to({dtype})
        {x}.to({dtype}, memory_format={format}, copy={bool})
        {x}.resolve_conj()
        {x}.flip({dims})
        {x}.roll({position}, {dim})
        {x}.roll({int:-3,3})
        {x}.rot90({int:-1,3}, [{dim}, {other_dim}])
        {x}.repeat({repeats})
        {x}.tile([{int:1,2}, {int:1,3}])
        {x}.repeat_interleave({count}, {optional_dim})
        {x:...,m,n}.tril({position})
        {x:...,m,n}.triu({int:-2,2})
        {x}.diag({int:-2,2})
        {x}.diag_embed({int:-1,1})
        F.pixel_shuffle({x:...,4,h,w}, 2)
        F.pixel_unshuffle({x:...,c,4,6}, 2)
        F.channel_shuffle({x:n,4,h,w}, 2)
    """,
    "index": """
        {x}[{subscript}]
        {x}[{subscript}]
        {x}[{one:1:|:-1|1:-1|::2}]
        {x}.select({dim}, {position})
        {x}.narrow({dim}, {one:0|1|-1|-2}, {length})
        torch.select_copy({x}, {dim}, {position})
        torch.slice_copy({x}, {dim}, {position}, {one:None|-1|3}, {int:1,2})
        {x}.narrow_copy({dim}, {one:0|1|-1}, {length})
        {x}.index_select({dim}, {index:i})
        {x}.gather({dim}, {index:@})
        {x}.take({index:i,j})
        {x}.take_along_dim({index:@}, {dim})
        {x:m,...}[{index:i}]
        {x:m,n,...}[:, {index:i,j}]
        {x:m,n,k,...}[{index:i}, :, {index:i}]
        F.embedding({index:i,j}, {float:m,n})
        F.one_hot({index:i}, {int:8,9})
        torch.searchsorted({x:n}.msort(), {tensor:i,j})
        torch.bucketize({x}, {tensor:i}.msort())
    """,
    "join": """
        torch.cat([{x}, {tensor:@}], {dim})
        torch.cat([{x}, {tensor:@}, {tensor:@}], {dim})
        torch.cat([{x}], {dim})
        torch.stack([{x}, {tensor:*}], {new_dim})
        torch.hstack([{x}, {tensor:*}])
        torch.vstack([{x}, {tensor:*}])
        torch.block_diag({x:m,n}, {tensor:i,j})
        {x}.split({length}, {dim})
        {x}.split_with_sizes({parts}, {dim})
        {x}.chunk({int:1,4}, {dim})
        {x}.tensor_split({int:1,3}, {dim})
        {x}.tensor_split([{position}], {dim})
        {x}.unbind({dim})
        F.pad({x}, {padding})
        F.pad({x}, {padding}, value={int:0,2})
        F.pad({float:...,c,w}, [{int:-1,2}, {int:0,2}], {one:'reflect'|'replicate'|'circular'})
        F.pad({float:...,c,h,w}, [1, {int:-1,1}, {int:0,1}, 1], {one:'reflect'|'replicate'|'circular'})
    """,
    "pointwise": """
        {x}.add({tensor:~}, alpha={int:1,2})
        {x}.add({number})
        {x}.sub({tensor:~})
        {x}.mul({tensor:~})
        {x}.mul({number})
        {x}.div({tensor:~}, rounding_mode={one:None|'floor'|'trunc'})
        {x}.remainder({number})
        {x}.pow({one:2|0|0.5})
        {x}.maximum({tensor:~})
        {x}.atan2({tensor:~})
        {x}.copysign({tensor:~})
        {x}.eq({tensor:~})
        {x}.gt({number})
        {x}.logical_and({tensor:~})
        {x}.bitwise_or({tensor:~})
        torch.where({mask:~}, {x}, {tensor:~})
        torch.where({mask:*}, {x}, {number})
        {x}.masked_fill({mask:~}, {number})
        {x}.clamp({one:None|0|-1}, {number})
        {float}.lerp({tensor:~}, 0.5)
        {x}.addcmul({tensor:~}, {tensor:~})
        torch.broadcast_tensors({x}, {tensor:~})
        torch._foreach_add([{x}, {tensor:i}], {one:1|1.5})
        torch.complex({float}, {tensor:~})
        {x}.neg()
        {x}.abs()
        {x}.sin()
        {x}.sigmoid()
        {x}.relu()
        {x}.floor()
        {x}.isnan()
        F.gelu({float})
        F.glu({float}, {dim})
        F.prelu({float:n,c,...}, {tensor:c})
    """,
    "reduce": """
        {x}.sum()
        {x}.sum({dims}, keepdim={bool})
        {x}.sum({optional_dim}, dtype={dtype})
        {float}.mean({dims}, keepdim={bool})
        {x}.prod({dim}, keepdim={bool})
        {x}.amax({dims}, keepdim={bool})
        {x}.aminmax(dim={optional_dim}, keepdim={bool})
        {x}.max({dim}, keepdim={bool})
        {x}.argmin({optional_dim}, keepdim={bool})
        {x}.any({dims}, keepdim={bool})
        {x}.all({dim})
        {float}.var({dims}, correction={int:0,1}, keepdim={bool})
        torch.std_mean({float}, {dims}, keepdim={bool})
        {x}.logsumexp({dims}, keepdim={bool})
        {x}.nansum({dims})
        {x}.count_nonzero({optional_dim})
        {x}.median({dim}, keepdim={bool})
        {x}.kthvalue(1, {dim}, keepdim={bool})
        {x}.topk({length}, {dim})
        {x}.sort(dim={dim}, stable=True)
        {x}.cumsum({dim})
        {x}.cummax({dim})
        {x}.diff(dim={dim})
        {x:m,n}.trace()
        torch.linalg.vector_norm({float}, {one:2|1|0}, {dims}, keepdim={bool})
    """,
    "matmul": """
        {x:m,k}.mm({tensor:k,n})
        {x:b,m,k}.bmm({tensor:b,k,n})
        {x:m,k}.mv({tensor:k})
        {x:k}.dot({tensor:k})
        {x:...,k}.matmul({tensor:k,n})
        {x:...,m,k}.matmul({tensor:...,k,n})
        {x:...,k}.matmul({tensor:k})
        {x:...,k}.matmul({tensor:B,k,n})
        {x:k}.matmul({tensor:B,k,n})
        torch.addmm({tensor:n}, {x:m,k}, {tensor:k,n})
        torch.baddbmm({tensor:m,n}, {x:b,m,k}, {tensor:b,k,n})
        {x:m}.outer({tensor:n})
        {x:m,n}.kron({tensor:2,k})
        torch.einsum({one:'ij,kj->ik'|'ij,kj->kji'|'ij,kj->'}, {x:m,k}, {tensor:n,k})
        torch.tensordot({x:...,k}, {tensor:k,n}, 1)
        F.linear({x:...,k}, {tensor:n,k}, {optional:n})
        torch.linalg.cross({x:...,3}, {tensor:*})
        F.scaled_dot_product_attention({float:...,m,k}, {tensor:...,n,k}, {tensor:...,n,k})
    """,
    "window": """
        F.conv1d({float:n,c,w}, {tensor:o,c,K}, {optional:o}, {int:1,2}, {int:0,2}, {int:1,2})
        F.conv2d({float:n,c,h,w}, {tensor:o,c,K,L}, {optional:o}, {int:1,2}, {int:0,2})
        F.conv2d({float:n,c,h,w}, {tensor:c,1,K,K}, padding={one:1|'same'|'valid'}, groups={size:c})
        F.conv3d({float:n,c,d,h,w}, {tensor:o,c,K,1,L}, {optional:o}, padding={int:0,1})
        F.conv_transpose1d({float:n,c,w}, {tensor:c,o,K}, {optional:o}, {int:1,2}, {int:0,1})
        F.conv_transpose2d({float:n,c,h,w}, {tensor:c,o,K,L}, stride=2, output_padding={int:0,1})
        F.max_pool1d({float:...,c,w}, {int:1,3}, {int:1,3}, ceil_mode={bool})
        F.max_pool2d({float:...,c,h,w}, {int:1,3}, {int:1,3}, {int:0,1}, ceil_mode={bool})
        F.avg_pool1d({float:...,c,w}, {int:1,3}, {int:1,3}, ceil_mode={bool})
        F.avg_pool2d({float:...,c,h,w}, {int:1,3}, {int:1,3}, {int:0,1}, ceil_mode={bool})
        F.avg_pool3d({float:...,c,d,h,w}, {int:1,2}, ceil_mode={bool})
        F.adaptive_avg_pool2d({float:...,c,h,w}, [{count}, {int:1,3}])
        F.adaptive_max_pool2d({float:...,c,h,w}, [{int:1,3}, {int:1,3}])
        F.interpolate({float:n,c,h,w}, size=[{count}, {count}], mode={one:'nearest'|'bilinear'})
        F.interpolate({float:n,c,w}, scale_factor={one:2.0|0.5|1.5}, mode={one:'nearest'|'linear'})
        F.unfold({float:n,c,h,w}, {int:1,2}, padding={int:0,1}, stride={int:1,2})
        F.fold({float:n,4,6}, [{one:3, 4|4, 3}], 2)
        F.lp_pool1d({float:n,c,w}, 2, {int:1,3}, {int:1,2}, ceil_mode={bool})
        F.lp_pool2d({float:n,c,h,w}, 2, {int:1,2}, ceil_mode={bool})
        F.affine_grid({float:n,2,3}, [{size:n}, 1, {int:2,4}, {int:2,5}], {bool})
        F.affine_grid({float:n,3,4}, [{size:n}, 1, {int:2,3}, 2, {int:2,4}], {bool})
    """,
    "norm": """
        F.batch_norm({float:n,c,...}, {tensor:c}, {tensor:c}, {optional:c}, {optional:c})
        F.batch_norm({float:n,c,...}, None, None, {optional:c}, training=True)
        F.layer_norm({float:...,c}, [{size:c}], {optional:c}, {optional:c})
        F.rms_norm({float:...,c}, [{size:c}], {optional:c})
        F.group_norm({float:n,c,...}, {int:1,2}, {optional:c}, {optional:c})
        F.instance_norm({float:n,c,w,...})
        F.normalize({float}, dim={dim})
        {float}.softmax({dim})
        {float}.log_softmax({dim})
        F.mse_loss({float}, {tensor:*}, reduction={one:'none'|'mean'|'sum'})
        torch.fft.rfft({float}, dim={dim})
    """,
    "scatter": """
        {x}.slice_scatter({tensor:^}, {dim}, 0, {size:i})
        {x}.slice_scatter({tensor:*}, {dim})
        {x}.select_scatter({tensor:-}, {dim}, {position})
        {x:n,n}.diagonal_scatter({tensor:n})
        {x}.as_strided_scatter({tensor:K}, [{size:K}], [1], {int:0,9})
        {x}.scatter({dim}, {index:*}, {number})
        {x}.scatter_add({dim}, {index:*}, {tensor:*})
        {x}.scatter_reduce({dim}, {index:*}, {tensor:*}, {one:'sum'|'amax'}, include_self={bool})
        {x}.index_add({dim}, {index:i}, {tensor:^})
        {x}.index_copy({dim}, torch.arange({size:i}).flip([0]), {tensor:^})
        {x}.index_fill({dim}, {index:i}, {number})
        {x:m,...}.index_put([{index:i}], {tensor:i,...}, accumulate={bool})
        {x}.masked_scatter({mask:~}, {tensor:*})
    """,
    "factory": """
        {x}.new_zeros({shape})
        {x}.new_ones({shape}, dtype={dtype})
        {x}.new_full({shape}, {number})
        {x}.new_empty({shape})
        torch.zeros({shape})
        torch.full({shape}, {number})
        torch.empty_strided([{count}, {count}], [{count}, {int:0,2}])
        torch.zeros_like({x}, memory_format={format})
        torch.ones_like({x}, dtype={dtype})
        torch.full_like({x}, {number})
        torch.empty_like({x})
        torch.rand_like({float})
        torch.arange({count})
        torch.arange({int:-2,2}, {count}, {one:1|2|3|0.5})
        torch.arange({count}, {int:-2,1}, {int:-3,-1})
        torch.linspace(0, 1, {count})
        torch.eye({count}, {count})
        torch.hamming_window({count}, {bool})
        torch.hann_window({count}, {bool})
        torch.tril_indices({count}, {count}, {int:-1,1})
        torch.scalar_tensor({number})
        torch.tensor({one:2|1.5|True|[3, 1]|[[0.5]]})
        torch.tensor([{count}, {count}])
    """,
    "mutate": """
        {x}.add_({number})
        {x}.add_({tensor:~})
        {x}.mul_({int:2,3})
        {x}.copy_({tensor:~})
        {x:m,...}[{position}].copy_({tensor:...})
        {x:m,...}[{size:m} // 2:].copy_({tensor:*}[{size:m} // 2:])
        {x}[...].copy_({tensor:*})
        {x}.fill_({number})
        {x}.zero_()
        {x}.clamp_({int:0,1})
        {x}.masked_fill_({mask:~}, {number})
        {x}.index_add_({dim}, {index:i}, {tensor:^})
        {x}.scatter_({dim}, {index:*}, {number})
        {x:m,...}.index_put_([{index:i}], {tensor:...})
        {x:...,m,n}.tril_()
        {clone}.transpose_({dim}, {other_dim})
        {clone}.unsqueeze_({new_dim})
        {clone}.squeeze_({dim})
        {clone}.resize_({shape})
        torch.add({x}, {tensor:~}, out={out})
        torch.neg({x}, out={tensor:*})
        torch.sum({x}, {dims}, out={out})
        torch.cat([{x}, {tensor:@}], {dim}, out={out})
        torch.mm({x:m,k}, {tensor:k,n}, out={tensor:m,n})
        torch.index_select({x}, {dim}, {index:i}, out={out})
    """,
    "assign": """
        {x}[{subscript}] = {number}; {x}
        {x}[{subscript}] += {number}; {x}
        {x:m,...}[{position}] = {tensor:...}; {x}
        {x}[...] = {tensor:~}; {x}
        {x}[{mask:*}] = {number}; {x}
        {x:m,...}[{index:i}] *= 2; {x}
        {x:m,n,...}[:, {index:1}] = {tensor:m,1,...}; {x}
    """,
    # What is written is computed from the same storage, so the order of the reads and the writes decides the result.
    "overlapping": """
        {x:m,...}[1:] = {x}[:-1].{one:clone()|add(0)|mul(2)|flip([0])}; {x}
        {x:m,...}[:-1] += {x}[1:].{one:clone()|neg()|cumsum(0)}; {x}
        {x}.copy_({x}.{one:flip([-1])|roll(1)|cumsum(0)|sum(0)|amax()})
        {x}.add_({x}.{one:flip([0])|roll(1, -1)|sum(-1, True)|clone()})
        {x:n,n}.copy_({x}.t().{one:clone()|contiguous()|neg()})
        {x:m,...}.index_copy({one:0}, torch.arange({size:m}).{one:flip([0])|roll(1)}, {x})
        {x:m,...}.index_put([torch.arange({size:m}).{one:flip([0])|roll(1)}], {x}, {bool})
        {x:m,...}.index_add_(0, torch.arange({size:m}).roll(1), {x}.clone())
        {x}.scatter({dim}, {x}.argsort(dim={dim}, stable=True), {x})
        {x:m,...}.select_scatter({x}[-1], 0, 0)
        {x:m,...}.slice_scatter({x}[:-1], 0, 1)
        {x:n,n}.diagonal_scatter({x}[0])
    """,
    "unbacked": """
        {x}.nonzero()
        {x}.nonzero(as_tuple=True)
        {x}.masked_select({mask:~})
        {x:m,...}[{mask:m}]
        torch.unique({x}, return_inverse={bool}, return_counts={bool})
        torch.unique({x}, dim={dim}, return_inverse={bool}, return_counts={bool})
        torch.unique_consecutive({x}, return_inverse={bool}, return_counts={bool})
        torch.bincount({counts:i}, minlength={int:0,3})
        {x:m,...}.repeat_interleave({counts:m}, dim=0)
        torch.repeat_interleave({counts:i})
        {counts:}.item()
        {counts:1}.item()
        {counts:K}.tolist()
        {x}.mul({float_item})
        {x}.masked_fill({mask:*}, {bool_item})
        {x:m,...}.split({counts:K}.tolist())
        {x}.nonzero().view({one:-1|-1, 1|1, -1})
        {x}.nonzero().t().contiguous()
        {x}.masked_select({mask:*}).reshape({one:-1, 1|1, -1, 1})
        {x}.new_ones([{item}, 2, {item}]).flatten({int:0,1})
        {x}[{item}:{item}]
        {x}.new_zeros([{item}, {count}])
        {x}[:{item}]
        {x}[{item}:]
        {x}.narrow({dim}, 0, {item})
        {x}.select({dim}, {item})
        {x}.add({item})
        torch.sym_constrain_range({item}, min={int:0,1}, max={int:6,9})
        torch._check({item} <= {count})
        torch._check({item} != {count})
        torch._check({item} == {one:1|2} * {item})
        torch._check({item} % {int:2,3} == 0)
        torch._check({item} + {item} == {count})
        {x}.new_ones([{item}, 4]).view({one:-1, 2|2, -1|-1, 2, 2})
        {x}.new_ones([{item}, 3, 4])[..., ::2].{one:view(-1, 2)|reshape(-1)|flatten(1)|contiguous()}
        {x}.new_ones([2, {item}, {item}]).permute({one:[0, 2, 1]|[2, 0, 1]}).{one:reshape(-1)|unsqueeze(1)|clone()}
        {x}.new_ones([2, 3, {item}, 2]).contiguous(memory_format=torch.channels_last).{one:neg()|clone()|flatten(2)}
        {x}.new_ones([{item}]).add({x}.new_ones([{item}]))
    """,
    "math": """
        {x}.exp()
        {x}.expm1()
        {x}.log()
        {x}.log1p()
        {x}.sqrt()
        {x}.rsqrt()
        {x}.reciprocal()
        {x}.tanh()
        {x}.cos()
        {x}.erf()
        {x}.sign()
        {x}.signbit()
        {x}.ceil()
        {x}.round()
        {x}.trunc()
        {float}.frac()
        {x}.square()
        {x}.isinf()
        {x}.isfinite()
        {x}.nan_to_num()
        {x}.logical_not()
        {x}.bitwise_not()
        {x}.to({dtype})
        {x}.to({dtype})
        {x}.sub({number})
        {x}.pow({number})
        {x}.pow({tensor:~})
        {x}.div({number}, rounding_mode={one:None|'floor'|'trunc'})
        {x}.fmod({tensor:~})
        {x}.remainder({tensor:~})
        {x}.minimum({tensor:~})
        {x}.fmax({tensor:~})
        {x}.clamp_min({number})
        {x}.clamp({tensor:~}, {tensor:~})
        {x}.lt({tensor:~})
        {x}.ge({number})
        {x}.ne({number})
        {x}.bitwise_and({tensor:~})
        {x}.bitwise_xor({tensor:~})
        {x}.bitwise_left_shift({int:0,7})
        {x}.bitwise_right_shift({int:0,7})
        torch.where({x}.gt({number}), {x}, {tensor:~})
        F.silu({float})
        F.softplus({float})
        F.leaky_relu({float})
        F.hardtanh({float})
    """,
    "fold": """
        {x}.amin({dims}, keepdim={bool})
        {x}.min({dim}, keepdim={bool})
        {x}.max()
        {x}.argmax({optional_dim}, keepdim={bool})
        {x}.prod()
        {x}.cumprod({dim})
        {x}.cummin({dim})
        {float}.logcumsumexp({dim})
        {float}.std({dims}, keepdim={bool})
        torch.var_mean({float}, {dims}, keepdim={bool})
    """,
    # What an optimiser folds or rewrites: neutral and absorbing operands, inverses, constants, and pairs that fuse.
    "simplifiable": """
        {x}.mul({one:0|1|-1|0.0|1.0})
        {x}.mul(torch.full_like({x}, {one:0|1}, dtype={dtype}))
        {x}.add({one:0|0.0})
        {x}.add(torch.zeros_like({tensor:~}), alpha={int:1,2})
        {x}.sub(torch.zeros_like({x}, dtype={dtype}))
        {x}.div({one:1|-1|1.0|0}, rounding_mode={one:None|None|'floor'|'trunc'})
        {x}.pow({one:0|1|-1|0.5|-0.5|3})
        {x}.sub({x})
        {x}.ne({x})
        {x}.neg().neg()
        {x}.sqrt().reciprocal()
        {x}.to({dtype}).type_as({x})
        {x}.view({dtype}).view({dtype})
        {x}.permute({permutation}).permute({permutation})
        {x}.reshape({reshape}).reshape_as({x})
        {x}.clone()
        {x}.{one:positive()|conj_physical()|resolve_neg()}
        {x}.sum_to_size({x}.shape)
        F.dropout({float}, {one:0.5, False|0.0, True})
        F.alpha_dropout({float}, 0.5, False)
        {x}.roll(0, {dim})
        {x}[{one:...|:|0:|:1000|::1}]
        {x}.repeat([1, 1, 1, 1, 1]).view_as({x})
        {x}.flip({dims}).flip({dims})
        {x}.contiguous()
        F.pad({x}, [0, 0])
        {x}.slice_scatter({tensor:*}, {dim}, 0, {one:None|1000})
        {x}.clone().copy_({tensor:~})
        torch.cat({x}.split({length}, {dim}), {one:0|-1})
        torch.cat([{x}, {x}.narrow({dim}, 0, {one:0|1})], {dim})
        torch.stack({x}.unbind({dim}), {one:0|-1})
        {x:m,...}[torch.arange({size:m})]
        torch.where(torch.full_like({x}, {bool}, dtype=torch.bool), {x}, {tensor:~})
        torch.full_like({x}, {number}).to({dtype})
        torch.full_like({x}, {number}).cumsum({dim})
        torch.full({shape}, {number}).cumsum({one:0|-1}, dtype={dtype})
        {x:m,...}[torch.randperm({size:m})].sort(dim=0, stable=True)[0]
        torch.full_like({x}, {number}).scatter({dim}, {index:*}, {number})
        torch.arange({count}).mul({number})
        {float}.mul({number}).softmax({dim})
        {x:m,k}.mm({tensor:k,n}).add({tensor:n}, alpha={int:1,2})
    """,
    # Arithmetic on sizes that ends up inside a kernel, as a value or as an index.
    "size_operand": """
        {x}.add({int_expression})
        {x}.mul({int_expression})
        {x}.add({float_expression})
        {x}.div({float_expression})
        {x}.gt({int_expression})
        {x}.remainder({int_expression})
        {x}.clamp_min({float_expression})
        torch.full([2], {int_expression})
        torch.full([2], {int_expression}, dtype={dtype})
        torch.full([2], {float_expression})
        torch.full([2], {condition})
        {x}.roll({int_expression}, {dim})
        {x}[{int_expression}:]
        {x}[:{int_expression}]
        {x:...,m,n}.tril({int_expression})
        F.pad({x}, [{int_expression} % 4 - 1, {int:-1,2}])
    """,
    # A code generator keeps these as formulas of the position, and simplifies them as it does sizes.
    "positions": """
        torch.arange({count})
        torch.arange({int:-9,0}, {count})
        torch.arange({count}, {int:-9,0}, {int:-3,-1})
        torch.arange({int:-9,0}, {count}, {int:1,3}, dtype={dtype})
        torch.arange({count}).unsqueeze(1).sub(torch.arange({count}))
    """,
    "integer": """
        {x}.add({int:-9,9})
        {x}.mul({one:-3|-1|2|5|100|65536})
        {x}.div({one:-4|-3|2|3|8}, rounding_mode={one:'floor'|'trunc'})
        {x}.remainder({one:-4|-3|2|3|8})
        {x}.fmod({one:-4|-3|2|3|8})
        {x}.remainder({count})
        {x}.floor_divide({count})
        {x}.neg()
        {x}.abs()
        {x}.square()
        {x}.clamp({int:-4,0}, {int:0,4})
        {x}.minimum({x}.flip([-1]))
        {x}.mul({x}.flip([-1]))
        {x}.to({dtype})
        {x}.ge({int:-3,3})
        torch.where({x}.lt({int:-3,3}), {x}.neg(), {x})
        {tensor:9}[{x}.{one:remainder(9)|fmod(9)|clamp(-9, 8)}]
    """,
    "vmap": """
        torch.vmap({function:row})({x:m,...})
        torch.vmap({function:row,row})({x:m,...}, {tensor:*})
        torch.vmap({function:position})(torch.arange({x:m,...}.size(0)))
    """,
    "higher_order": """
        torch.vmap(lambda r0: r0.{one:sum(0)|unsqueeze(0)|flatten()|mul(2)}, in_dims={dim})({x})
        torch.cond({condition}, lambda r0: r0.add(1), lambda r0: r0.mul(2), [{x}])
    """,
    "control_flow": """
        traced_cond({mask:}, {update:x}, {update:x}, {float})
        traced_while_loop({counts:}, {update:x}, {float})
        traced_scan({update:row,row}, {float:m,...})
        traced_map({function:row}, {x:m,...})
    """,
    "region": """
        checkpointed({function:x}, {float})
        in_nested_region({function:x}, {x})
    """,
    "own_backward": """
        with_backward({function:x}, {update:x,x}, {float})
        with_setup_context({function:x}, {update:x,x}, {float})
    """,
    "transform": """
        func_grad({function:x}, {float})
        func_jvp({function:x}, {float})
        func_vjp({function:x}, {float})
        func_jacrev({function:x}, {float:n})
        func_jacfwd({function:x}, {float:n})
        func_hessian({function:x}, {float:n})
        dual_tangent({function:x}, {float})
    """,
    # For bodies, whose result may depend on data but not in its size.
    "reads_data": """
        {x}.mul({x}.gt(0).sum().item())
        {x}.add({x}.gt(0).nonzero().sum())
        {x}.add({x}.masked_select({x}.gt(0)).sum())
    """,
    "custom_op": """
        add_into_({x}, {tensor:~})
        add_into_({x:m,...}[{one:0|-1|1:|::2}], {tensor:})
        flip_into_({x:m,...}, {x}.clone())
        flip_into_({x:m,...}, {tensor:*}.{one:mul(1)|flip([0])|neg()})
        shift_all_([{x}, {tensor:i}], {int:1,3})
    """,
    "graph_break": """
        torch._dynamo.graph_break()
        torch._dynamo.graph_break()
        grad_at_graph_break({function:x}, {float})
        with_hook({update:x}, {float})
    """,
    "overridden": """
        {x}.add({tensor:~})
        {x}.add({number})
        {x}.mul({tensor:~})
        {x}.neg()
        {x}.sin()
        {x}.sum({dims})
    """,
    "members": """
        {own}.gained()
        {own}.sub({own}.gain)
        {own}.clone().with_gain({int:4,6})
        {own}.unwrapped()
        {own}.rewrapped({own}.unwrapped().{one:neg()|unsqueeze(0)|repeat_interleave(2)})
        {own}.rewrapped(torch.ones({shape}))
    """,
    "member_writes": """
        {own}.with_gain({int:4,6})
    """,
    "dtensor": """
        {x}.redistribute(placements={placements})
        {x}.redistribute(placements={placements})
        F.embedding({index:i,j}, {float:m,n})
        {x}[1:]
        torch.cat([{x}, {tensor:@}], {dim})
        {x:...,k}.matmul({tensor:k,n})
        {x}.to_local()
        {x}.full_tensor()
        DTensor.from_local({local}, {x}.device_mesh, {placements})
    """,
    "placed": """
        placed({x}, {placements})
    """,
    "jagged": """
        torch.nested.nested_tensor_from_jagged({float:m,n}, {offsets:m})
        {x}.values()
        torch.nested.to_padded_tensor({x}, 0.0)
        F.layer_norm({float:...,c}, [{size:c}])
        F.linear({x:...,k}, {tensor:n,k})
        {float}.mean(1)
        {float}.softmax(1)
    """,
}


# A fault that these show too is not the fault of the op that they replace.
PLAINEST_OPS = {"clone": "{}.clone()", "neg": "{}.neg()", "unsqueeze": "{}.unsqueeze(0)", "add_": "{}.add_(10)"}
