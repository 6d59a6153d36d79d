planish_layer(backend planish_ir)
