// Builds, loads and runs a convolution and a ReLU with TensorRT 8 to 11.
// From 10 on, the network's types decide the precision; before, flags of the builder do.
#include <NvInfer.h>

#include <memory>

#include "convolution.h"

using namespace nvinfer1;

#define TYPED_NETWORKS (NV_TENSORRT_MAJOR >= 10)

class Log : public ILogger {
    void log(Severity severity, const char *message) noexcept override {
        if (severity <= Severity::kWARNING) printf("TensorRT: %s\n", message);
    }
};

template <typename T>
T *made(T *object, const char *what) {
    if (!object) fail(what, "TensorRT refused");
    return object;
}

template <typename T>
std::unique_ptr<T> owned(T *object, const char *what) {
    return std::unique_ptr<T>(made(object, what));
}

static ITensor *output(ILayer *layer) { return made(layer, "adding a layer")->getOutput(0); }

static IConvolutionLayer *convolve(INetworkDefinition &network, ITensor &in, Weights filter) {
    Weights no_bias{filter.type, nullptr, 0};
    auto *layer = network.addConvolutionNd(in, channels, DimsHW(taps, taps), filter, no_bias);
    made(layer, "adding the convolution")->setPaddingNd(DimsHW(1, 1));
    return layer;
}

// A quantize and a dequantize layer make TensorRT run the next layer in int8, with no calibration.
static ITensor *through_int8(INetworkDefinition &network, ITensor &in) {
    static const float one = 1;
    ITensor *scale = output(network.addConstant(Dims{0, {}}, Weights{DataType::kFLOAT, &one, 1}));
#if TYPED_NETWORKS
    ITensor *small = output(network.addQuantize(in, *scale, DataType::kINT8));
    return output(network.addDequantize(*small, *scale, DataType::kFLOAT));
#else
    return output(network.addDequantize(*output(network.addQuantize(in, *scale)), *scale));
#endif
}

static ITensor *in_int8(INetworkDefinition &network, ITensor &in, Weights filter) {
    ITensor *weights = output(network.addConstant(Dims4(channels, channels, taps, taps), filter));
    auto *layer = convolve(network, *through_int8(network, in), {DataType::kFLOAT, nullptr, 0});
    layer->setInput(1, *through_int8(network, *weights));
    return output(layer);
}

static ITensor *in_fp16(INetworkDefinition &network, ITensor &in, Weights filter) {
#if TYPED_NETWORKS
    static __half halves[filter_size];
    for (int i = 0; i < filter_size; ++i) halves[i] = static_cast<const float *>(filter.values)[i];
    ITensor *narrow = output(network.addCast(in, DataType::kHALF));
    ITensor *result = output(convolve(network, *narrow, {DataType::kHALF, halves, filter_size}));
    return output(network.addCast(*result, DataType::kFLOAT));
#else
    auto *layer = convolve(network, in, filter);
    layer->setPrecision(DataType::kHALF);
    return output(layer);
#endif
}

static std::unique_ptr<IHostMemory> build(IBuilder &builder, const Convolution &job,
                                          Precision precision) {
    auto config = owned(builder.createBuilderConfig(), "createBuilderConfig");
#if NV_TENSORRT_MAJOR >= 11
    const uint32_t flags = 0;  // every network is strongly typed
#elif TYPED_NETWORKS
    const uint32_t flags = 1u << int(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#else
    const uint32_t flags = 1u << int(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
    if (precision == Precision::int8) config->setFlag(BuilderFlag::kINT8);
    if (precision == Precision::fp16) {
        config->setFlag(BuilderFlag::kFP16);
#if NV_TENSORRT_MAJOR == 8 && NV_TENSORRT_MINOR < 2
        config->setFlag(BuilderFlag::kSTRICT_TYPES);
#else
        config->setFlag(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
#endif
    }
#endif
#if NV_TENSORRT_MAJOR == 8 && NV_TENSORRT_MINOR < 4
    config->setMaxWorkspaceSize(1 << 24);  // the default is none
#endif
    auto network = owned(builder.createNetworkV2(flags), "createNetworkV2");
    const Dims4 shape(1, channels, side, side);
    ITensor &in = *made(network->addInput("in", DataType::kFLOAT, shape), "addInput");
    const Weights filter{DataType::kFLOAT, job.filter, filter_size};
    ITensor *sums = precision == Precision::int8   ? in_int8(*network, in, filter)
                    : precision == Precision::fp16 ? in_fp16(*network, in, filter)
                                                   : output(convolve(*network, in, filter));
    ITensor *out = output(network->addActivation(*sums, ActivationType::kRELU));
    out->setName("out");
    network->markOutput(*out);
    return owned(builder.buildSerializedNetwork(*network, *config), "building the engine");
}

int main(int argc, char **argv) {
    Precision precision = start(argc, argv);
    show_loaded("getInferLibVersion", getInferLibVersion());
    Convolution job(false);
    for (float &value : job.expected) value = fmaxf(value, 0);
    float result[image_size] = {};
    OnGpu<float, image_size> in(job.image), out(result);

    Log log;
    auto builder = owned(createInferBuilder(log), "createInferBuilder");
    auto plan = build(*builder, job, precision);
    auto runtime = owned(createInferRuntime(log), "createInferRuntime");
    auto engine = owned(runtime->deserializeCudaEngine(plan->data(), plan->size()), "loading");
    auto context = owned(engine->createExecutionContext(), "createExecutionContext");
    void *bindings[] = {in.data(), out.data()};
    if (!context->executeV2(bindings)) fail("running the engine", "TensorRT refused");
    out.read(result);
    return compare(result, job.expected);
}
