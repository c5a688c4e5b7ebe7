// A glass sphere that refracts a striped wall at the higher quality.
#version 3.7;
global_settings { assumed_gamma 1 max_trace_level 8 }
camera { location <0, 1.6, -5> look_at <0, 1, 0> angle 48 }
light_source { <3, 6, -6> rgb 1.2 }

plane { y, 0 pigment { rgb <0.5, 0.55, 0.5> } }
#for (Index, -8, 7)
    box {
        <Index / 2, 0, 3>, <(Index + 1) / 2, 5, 3.1>
        pigment { rgb <0.1 + 0.7 * mod(Index + 8, 2), 0.5, 0.5 - Index / 18> }
    }
#end
sphere { <0, 1, 0>, 1 pigment { rgbf <0.9, 1, 0.95, 0.9> } finish { specular 1 } interior { ior 1.5 } }
