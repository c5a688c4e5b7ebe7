// A ring of columns under an area light, which gives soft shadows at the higher quality.
#version 3.7;
global_settings { assumed_gamma 1 }
camera { location <0, 4.5, -7.5> look_at <0, 0.7, 0> angle 48 }
light_source { <6, 7, -3> rgb 1.3 area_light 2 * x, 2 * z, 4, 4 }
background { rgb <0.05, 0.06, 0.12> }

cylinder { -0.3 * y, 0, 3 pigment { rgb <0.7, 0.62, 0.5> } }
#for (Angle, 15, 330, 45)
    cylinder { <2, 0, 0>, <2, 1.8, 0>, 0.2 pigment { rgb 0.9 } rotate Angle * y }
#end
torus { 2, 0.22 pigment { rgb <0.8, 0.45, 0.1> } translate 1.9 * y }
