# This template is linted, and has never run on AWS.
AWSTemplateFormatVersion: "2010-09-09"
Description: Runs parley postgres relay on Fargate, in the VPC of an Aurora or RDS database. docs/aws-relay.md is the guide.

Parameters:
  Image:
    Type: String
    AllowedPattern: ^\d{12}\.dkr\.ecr\.[\w.-]+/[\w./-]+[:@].+$
    Description: The image that the Dockerfile builds, in an ECR repository of this account and region.
  Architecture:
    Type: String
    Default: ARM64
    AllowedValues: [ARM64, X86_64]
    Description: The image's processor.
  ApiUrl:
    Type: String
    AllowedPattern: ^https://.+\.execute-api\..+$
    Description: The output ApiUrl of the instance's stack.
  ApiArn:
    Type: String
    AllowedPattern: ^arn:[\w-]+:execute-api:[^/]+$
    Description: The output ApiArn of the instance's stack.
  Source:
    Type: String
    AllowedPattern: ^[\w.-]{1,64}$
    Description: The database's name in the catalog's activations.
  DsnSecretArn:
    Type: String
    AllowedPattern: ^arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[^:]+$
    Description: The full ARN of a secret whose whole text is the DSN of the cluster's writer endpoint.
  DsnSecretKeyArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:kms:.+:key/.+)?$
    Description: The KMS key of that secret, if it is not the default one.
  VpcId:
    Type: AWS::EC2::VPC::Id
    Description: The database's VPC.
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Private subnets of that VPC with a NAT gateway, since the instance's API is public.
  DatabaseSecurityGroupId:
    Type: AWS::EC2::SecurityGroup::Id
    Description: The database's security group, which gets a rule that lets the relays in.
  DatabasePort:
    Type: Number
    Default: 5432
    MinValue: 1
    MaxValue: 65535
    Description: The database's port.
  Relays:
    Type: Number
    Default: 1
    MinValue: 0
    MaxValue: 10
    Description: How many relays run. With two, procedures go on while one is replaced.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long logs are kept.

Conditions:
  HasSecretKey: !Not [!Equals [!Ref DsnSecretKeyArn, ""]]

Resources:
  Cluster:
    Type: AWS::ECS::Cluster

  Service:
    Type: AWS::ECS::Service
    DependsOn: DatabaseIngress
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref Task
      LaunchType: FARGATE
      DesiredCount: !Ref Relays
      # Several relays can serve one database, so the new one starts before the old one stops.
      DeploymentConfiguration:
        MinimumHealthyPercent: 100
        MaximumPercent: 200
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration: {AssignPublicIp: DISABLED, Subnets: !Ref SubnetIds, SecurityGroups: [!Ref RelaySecurityGroup]}

  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      RuntimePlatform: {OperatingSystemFamily: LINUX, CpuArchitecture: !Ref Architecture}
      NetworkMode: awsvpc
      Cpu: "256"
      Memory: "512"
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      TaskRoleArn: !GetAtt RelayRole.Arn
      ContainerDefinitions:
        - Name: relay
          Image: !Ref Image
          Command: [postgres, relay, --source, !Ref Source, --url, !Ref ApiUrl, --json]
          # ECS reads the secret as the task starts, so the DSN is in no command line or task definition.
          Secrets: [{Name: PARLEY_DSN, ValueFrom: !Ref DsnSecretArn}]
          ReadonlyRootFilesystem: true
          LinuxParameters: {Capabilities: {Drop: [ALL]}}
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref "AWS::Region", awslogs-stream-prefix: relay}

  RelaySecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Parley relays, which take no connection
      VpcId: !Ref VpcId
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0, Description: "The API, ECR, Secrets Manager and the logs"}
        - {IpProtocol: tcp, FromPort: !Ref DatabasePort, ToPort: !Ref DatabasePort, DestinationSecurityGroupId: !Ref DatabaseSecurityGroupId}

  DatabaseIngress:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Parley relays
      GroupId: !Ref DatabaseSecurityGroupId
      SourceSecurityGroupId: !Ref RelaySecurityGroup
      IpProtocol: tcp
      FromPort: !Ref DatabasePort
      ToPort: !Ref DatabasePort

  # ECS uses this role to start a task. The relay itself cannot read the secret.
  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy"]
      Policies:
        - PolicyName: dsn
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref DsnSecretArn}
              - !If [HasSecretKey, {Effect: Allow, Action: "kms:Decrypt", Resource: !Ref DsnSecretKeyArn}, !Ref "AWS::NoValue"]

  # IAM lets it make any call, and the catalog's grants decide. This form also covers the HTTP API's $default route.
  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "execute-api:Invoke", Resource: !Sub "${ApiArn}/*"}]

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /parley/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

Outputs:
  RelayRoleArn:
    Description: List it among a catalog user's principals.
    Value: !GetAtt RelayRole.Arn
  ClusterName: {Value: !Ref Cluster}
  ServiceName: {Value: !GetAtt Service.Name}
  LogGroupName: {Value: !Ref Logs}
