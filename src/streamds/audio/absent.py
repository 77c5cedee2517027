"""The names that MindSpore has in its audio modules, and streamds does not."""

TRANSFORMS = """
    AllpassBiquad Angle AudioTensorOperation BandBiquad BandpassBiquad BandrejectBiquad BassBiquad
    Biquad ComplexNorm ComputeDeltas Contrast DBToAmplitude DCShift DeemphBiquad
    DetectPitchFrequency Dither EqualizerBiquad Fade Filtfilt Flanger Gain GriffinLim HighpassBiquad
    InverseMelScale InverseSpectrogram LFCC LFilter LowpassBiquad MFCC Magphase MaskAlongAxis
    MaskAlongAxisIID MuLawDecoding MuLawEncoding Overdrive PhaseVocoder Phaser PitchShift RiaaBiquad
    SlidingWindowCmn SpectralCentroid TimeStretch TrebleBiquad Vad Vol validators
"""

ENUMS = " DensityFunction FadeShape GainType Interpolation Modulation NormMode "

FUNCTIONS = " create_dct linear_fbanks melscale_fbanks "
